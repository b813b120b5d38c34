import { operations } from "@/lib/actor";
import type { Page } from "@/lib/pages";

export default {
  label: { en: "Workflows", zh: "工作流" },
  icon: "workflow",
  group: "work",
  order: 35,
  path: "/workflows",
  routes: [
    { path: "/workflows", component: () => import("./WorkflowsPage.vue") },
    { path: "/workflows/:runId", component: () => import("./WorkflowRunPage.vue"), props: true },
  ],
  shown: () => operations.value.some((each) => each.isWorkflow),
} satisfies Page;
