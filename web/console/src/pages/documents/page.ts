import { services } from "@/lib/actor";
import type { Page } from "@/lib/pages";

export default {
  label: { en: "Documents", zh: "文档解析" },
  icon: "document",
  group: "data",
  order: 54,
  path: "/documents",
  routes: [
    { path: "/documents", component: () => import("./DocumentsPage.vue") },
    { path: "/documents/:runId", component: () => import("./ResultPage.vue"), props: true },
  ],
  shown: () => "document-service" in services.value,
} satisfies Page;
