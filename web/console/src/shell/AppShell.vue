<script setup lang="ts">
import { computed, onUnmounted, ref, useTemplateRef, watch, watchEffect } from "vue";
import { useRoute, useRouter } from "vue-router";
import { authority, signOut } from "@/lib/actor";
import { asking } from "@/lib/confirm";
import { useAction } from "@/lib/loading";
import { language } from "@/lib/preferences";
import { toast } from "@/lib/toasts";
import { UiButton, UiDialog } from "@/ui";
import BrandName from "./BrandName.vue";
import t from "./messages";
import NavigationLink from "./NavigationLink.vue";
import PreferenceFields from "./PreferenceFields.vue";
import { pageAt, shownPages } from "./router";

const route = useRoute();
const router = useRouter();
const main = useTemplateRef("main");
const menuOpen = ref(false);
const current = computed(() => pageAt(route.path));
const groups = computed(() =>
  (["work", "data", "operate"] as const)
    .map((name) => ({ name, pages: shownPages.value.filter((page) => page.group === name) }))
    .filter((group) => group.pages.length),
);
const leave = useAction(async () => {
  await signOut();
  await router.replace("/");
});

// A page's code is fetched on the first visit, and an upgrade may have replaced it.
onUnmounted(router.onError(() => toast(t.notLoaded, "bad")));
watchEffect(() => {
  const [first] = shownPages.value;
  if (route.matched.length && route.path === "/" && first) void router.replace(first.path);
  document.title = [current.value?.label[language.value], "Backstay"].filter(Boolean).join(" · ");
});
watch(
  () => route.path,
  () => {
    menuOpen.value = false;
    main.value?.scrollTo(0, 0);
  },
);
watch(current, (_, before) => before && main.value?.focus());
</script>

<template>
  <div class="shell">
    <header :class="{ open: menuOpen }">
      <a class="skip" href="#content" @click.prevent="main?.focus()">{{ t.skip }}</a>
      <div class="top">
        <BrandName />
        <UiButton
          class="menu"
          kind="quiet"
          :icon="menuOpen ? 'close' : 'menu'"
          :label="t.menu"
          :aria-expanded="menuOpen"
          @click="menuOpen = !menuOpen"
        />
      </div>
      <nav :aria-label="t.navigation" @click="menuOpen = false">
        <div
          v-for="group in groups"
          :key="group.name"
          role="group"
          :aria-label="t.groups[group.name]"
        >
          <p aria-hidden="true">{{ t.groups[group.name] }}</p>
          <NavigationLink
            v-for="page in group.pages"
            :key="page.path"
            :page
            :current="page === current"
          />
        </div>
      </nav>
      <div class="stack tight foot">
        <div class="row">
          <div class="grow">
            <p class="clip">{{ authority?.actor?.id }}</p>
            <p class="clip small muted">{{ authority?.actor?.tenant }}</p>
          </div>
          <UiButton
            kind="quiet"
            icon="signOut"
            :label="t.signOut"
            :busy="leave.busy"
            @click="leave.run"
          />
        </div>
        <PreferenceFields />
      </div>
    </header>
    <main id="content" ref="main" tabindex="-1"><RouterView v-if="route.path !== '/'" /></main>
    <UiDialog
      v-if="asking"
      :title="asking.title"
      @close="asking.answer(false)"
      @submit="asking.answer(true)"
    >
      <p class="text">{{ asking.text }}</p>
      <template #actions
        ><UiButton kind="danger" type="submit">{{ asking.action }}</UiButton></template
      >
    </UiDialog>
  </div>
</template>

<style scoped>
.shell {
  display: grid;
  grid-template: 100dvh / 14rem minmax(0, 1fr);
}
main {
  position: relative;
  overflow: auto;
}
header {
  --text: var(--on-hull);
  --muted: var(--on-hull-muted);
  --surface: var(--hull);
  --sunken: var(--hull-raised);
  --line: var(--hull-raised);
  --accent: var(--flag);
  display: flex;
  flex-direction: column;
  background: var(--hull);
  color: var(--text);
  scrollbar-color: var(--hull-raised) var(--hull);
}
.top {
  display: flex;
  align-items: center;
  justify-content: space-between;
  padding: 1.1rem 1.1rem 0.3rem;
}
nav {
  flex: 1;
  padding: 0 0.65rem 0.5rem;
  overflow-y: auto;
}
nav p {
  padding: 0.9rem 0.65rem 0.25rem;
  color: var(--muted);
  font-size: 0.68rem;
  font-weight: 600;
  letter-spacing: 0.1em;
  text-transform: uppercase;
}
.foot {
  padding: 0.7rem 1rem 1rem;
  border-top: 1px solid var(--line);
  line-height: 1.3;
}
.skip {
  position: fixed;
  top: -4rem;
  left: 0.5rem;
  z-index: 30;
  padding: 0.6rem;
  background: var(--hull);
}
.skip:focus {
  top: 0.5rem;
}
@media (width >= 48rem) {
  .top .menu {
    display: none;
  }
}
@media (width < 48rem) {
  .shell {
    grid-template: auto minmax(0, 1fr) / minmax(0, 1fr);
    height: 100dvh;
  }
  .top {
    padding: 0.5rem 0.6rem 0.5rem 1rem;
  }
  .open {
    height: 100dvh;
  }
  .open + main,
  header:not(.open) :is(nav, .foot) {
    display: none;
  }
}
</style>
