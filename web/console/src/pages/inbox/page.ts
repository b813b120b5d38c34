import type { Page } from "@/lib/pages";
import { useWaitingCount } from "./waiting";

export default {
  label: { en: "Inbox", zh: "待办" },
  icon: "inbox",
  group: "work",
  order: 20,
  path: "/inbox",
  routes: [{ path: "/inbox", component: () => import("./InboxPage.vue") }],
  useCount: useWaitingCount,
} satisfies Page;
