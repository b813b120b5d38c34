import type { Page } from "@/lib/pages";

export default {
  label: { en: "Memory", zh: "记忆" },
  icon: "memory",
  group: "data",
  order: 50,
  path: "/memory",
  routes: [{ path: "/memory", component: () => import("./MemoryPage.vue") }],
} satisfies Page;
