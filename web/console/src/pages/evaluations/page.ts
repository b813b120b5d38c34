import type { Page } from "@/lib/pages";

export default {
  label: { en: "Evaluations", zh: "评测" },
  icon: "flask",
  group: "operate",
  order: 65,
  path: "/evaluations",
  routes: [
    { path: "/evaluations", component: () => import("./ReportsPage.vue") },
    { path: "/evaluations/:ids", component: () => import("./ComparisonPage.vue"), props: true },
  ],
} satisfies Page;
