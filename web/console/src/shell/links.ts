import { ref } from "vue";

/** The token of the link that the console was opened with, until it has been tried. */
export const link = ref("");

/** Takes it out of the address, and so out of the tab's history, before the router sees it. */
export function takeLink(): void {
  const token = /^#link=([\w-]+)$/.exec(location.hash)?.[1];
  if (!token) return;
  link.value = token;
  history.replaceState(history.state, "", location.pathname + location.search);
}
