import { may } from "@/lib/actor";
import type { Page } from "@/lib/pages";

export default {
  label: { en: "Actors and roles", zh: "主体与角色" },
  icon: "people",
  group: "operate",
  order: 85,
  path: "/access",
  routes: [
    { path: "/access", component: () => import("./AccessPage.vue") },
    { path: "/access/:id", component: () => import("./ActorPage.vue"), props: true },
  ],
  shown: () => may("system.actors.manage") || may("system.roles.manage"),
} satisfies Page;
