import type { Page } from "@/lib/pages";

export default {
  label: { en: "Health", zh: "服务状态" },
  icon: "pulse",
  group: "operate",
  order: 75,
  path: "/health",
  routes: [{ path: "/health", component: () => import("./HealthPage.vue") }],
} satisfies Page;
