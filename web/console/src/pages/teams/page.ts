import type { Page } from "@/lib/pages";

export default {
  label: { en: "Teams", zh: "团队" },
  icon: "fork",
  group: "work",
  order: 45,
  path: "/teams",
  routes: [
    { path: "/teams", component: () => import("./TeamsPage.vue") },
    { path: "/teams/:runId", component: () => import("./TeamRunPage.vue"), props: true },
  ],
} satisfies Page;
