import { computed } from "vue";
import { createRouter, createWebHistory } from "vue-router";
import type { Page } from "@/lib/pages";
import MissingPage from "./MissingPage.vue";

const found = import.meta.glob<Page>("../pages/*/page.ts", { eager: true, import: "default" });
const pages = Object.values(found).sort((one, other) => one.order - other.order);

export const shownPages = computed(() => pages.filter((page) => page.shown?.() ?? true));

export function pageAt(path: string): Page | undefined {
  return pages.find((page) => `${path}/`.startsWith(`${page.path}/`));
}

export function newRouter() {
  return createRouter({
    history: createWebHistory(import.meta.env.BASE_URL),
    routes: [
      ...pages.flatMap((page) => page.routes),
      { path: "/:rest(.*)", component: MissingPage },
    ],
  });
}
