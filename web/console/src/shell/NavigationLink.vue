<script setup lang="ts">
import type { Page } from "@/lib/pages";
import { language } from "@/lib/preferences";
import { UiIcon } from "@/ui";

const props = defineProps<{ page: Page; current: boolean }>();
const count = props.page.useCount?.() ?? (() => "");
</script>

<template>
  <RouterLink :to="page.path" :aria-current="current ? 'page' : undefined">
    <UiIcon :name="page.icon" />
    <span class="grow">{{ page.label[language] }}</span>
    <span v-if="count()" class="count">{{ count() }}</span>
  </RouterLink>
</template>

<style scoped>
a {
  display: flex;
  align-items: center;
  gap: 0.65rem;
  padding: 0.38rem 0.65rem;
  border-radius: var(--radius);
  color: var(--on-hull-muted);
  font-weight: 500;
  text-decoration: none;
}
a:hover,
[aria-current] {
  background: var(--hull-raised);
  color: var(--on-hull);
}
[aria-current] svg {
  color: var(--flag);
}
.count {
  padding: 0 0.45rem;
  border-radius: 1rem;
  background: var(--flag);
  color: var(--hull);
  font-size: 0.75rem;
  font-weight: 700;
}
</style>
