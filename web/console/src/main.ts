import "./styles/tokens.css";
import "./styles/base.css";
import { createApp, watchEffect } from "vue";
import { language, theme } from "./lib/preferences";
import ConsoleApp from "./shell/ConsoleApp.vue";
import { takeLink } from "./shell/links";
import { newRouter } from "./shell/router";

takeLink();
addEventListener("popstate", takeLink);
watchEffect(() => {
  document.documentElement.dataset.theme = theme.value;
  document.documentElement.lang = language.value === "zh" ? "zh-Hans" : "en";
});
createApp(ConsoleApp).use(newRouter()).mount("#app");
