import { operations } from "@/lib/actor";
import type { Page } from "@/lib/pages";

export default {
  label: { en: "Chat", zh: "对话" },
  icon: "chat",
  group: "work",
  order: 10,
  path: "/chat",
  routes: [{ path: "/chat/:sessionId?", component: () => import("./ChatPage.vue"), props: true }],
  shown: () => operations.value.some((each) => each.takesMessage),
} satisfies Page;
