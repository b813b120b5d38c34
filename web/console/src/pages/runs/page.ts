import type { Page } from "@/lib/pages";

export default {
  label: { en: "Runs", zh: "运行" },
  icon: "runs",
  group: "work",
  order: 30,
  path: "/runs",
  routes: [
    { path: "/runs", component: () => import("./RunsPage.vue") },
    { path: "/runs/:runId", component: () => import("./RunPage.vue"), props: true },
  ],
} satisfies Page;
