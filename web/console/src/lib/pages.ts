import type { RouteRecordRaw } from "vue-router";
import type { IconName } from "@/ui/icons";
import type { Language } from "./preferences";

/** What a folder of pages/ exports from its page.ts. It is all that is loaded before a visit. */
export interface Page {
  label: Record<Language, string>;
  icon: IconName;
  group: "work" | "data" | "operate";
  /** Its place in the navigation. */
  order: number;
  /** Where the navigation leads. Each route is at or below it. */
  path: string;
  routes: RouteRecordRaw[];
  /** Whether the actor has a use for it. */
  shown?: () => boolean;
  /** A number beside its label, which is kept up to date while the console is open. */
  useCount?: () => () => string;
}
