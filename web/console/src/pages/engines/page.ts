import type { Page } from "@/lib/pages";

export default {
  label: { en: "Engines", zh: "引擎" },
  icon: "engine",
  group: "operate",
  order: 70,
  path: "/engines",
  routes: [{ path: "/engines", component: () => import("./EnginesPage.vue") }],
} satisfies Page;
