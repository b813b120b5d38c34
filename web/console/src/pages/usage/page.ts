import type { Page } from "@/lib/pages";

export default {
  label: { en: "Usage", zh: "用量" },
  icon: "chart",
  group: "operate",
  order: 60,
  path: "/usage",
  routes: [{ path: "/usage", component: () => import("./UsagePage.vue") }],
} satisfies Page;
