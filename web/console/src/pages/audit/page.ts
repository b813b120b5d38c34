import { may } from "@/lib/actor";
import type { Page } from "@/lib/pages";

export default {
  label: { en: "Audit log", zh: "审计日志" },
  icon: "shield",
  group: "operate",
  order: 80,
  path: "/audit",
  routes: [{ path: "/audit", component: () => import("./AuditPage.vue") }],
  shown: () => may("system.audit.read"),
} satisfies Page;
