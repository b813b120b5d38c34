<script setup lang="ts">
import type { RouteLocationRaw } from "vue-router";
import UiIcon from "./UiIcon.vue";

defineProps<{ title: string; text?: string; back?: { to: RouteLocationRaw; label: string } }>();
</script>

<template>
  <div class="page stack">
    <header class="row">
      <div class="stack tight words">
        <RouterLink v-if="back" class="small back" :to="back.to"
          ><UiIcon name="left" :size="14" />{{ back.label }}</RouterLink
        >
        <div class="row">
          <h1>{{ title }}</h1>
          <slot name="beside" />
        </div>
        <p v-if="text" class="muted">{{ text }}</p>
      </div>
      <slot name="actions" />
    </header>
    <slot />
  </div>
</template>

<style scoped>
.page {
  max-width: 76rem;
  margin: 0 auto;
  padding: clamp(1rem, 3vw, 2.25rem) clamp(1rem, 3vw, 2.5rem);
}
header {
  align-items: end;
  margin-bottom: 0.5rem;
}
.words {
  flex: 1 1 16rem;
}
.words .row {
  gap: 0.75rem;
}
.back {
  display: flex;
  align-items: center;
  align-self: start;
  gap: 0.15rem;
  color: var(--muted);
  text-decoration: none;
}
</style>
