import type { Page } from "@/lib/pages";

export default {
  label: { en: "Knowledge", zh: "知识库" },
  icon: "book",
  group: "data",
  order: 52,
  path: "/knowledge",
  routes: [
    { path: "/knowledge", component: () => import("./BasesPage.vue") },
    { path: "/knowledge/:base", component: () => import("./BasePage.vue"), props: true },
  ],
} satisfies Page;
