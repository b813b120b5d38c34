import { services } from "@/lib/actor";
import type { Page } from "@/lib/pages";

export default {
  label: { en: "Dictation", zh: "听写" },
  icon: "microphone",
  group: "data",
  order: 56,
  path: "/dictation",
  routes: [{ path: "/dictation", component: () => import("./DictationPage.vue") }],
  shown: () => "speech-service" in services.value,
} satisfies Page;
