<script setup lang="ts">
import { toasts } from "@/lib/toasts";
import t from "./messages";
import UiButton from "./UiButton.vue";
</script>

<template>
  <div class="toasts stack tight" role="status">
    <div v-for="each in toasts" :key="each.id" class="toast" :class="`tone-${each.tone}`">
      <span class="grow text">{{ each.text }}</span>
      <UiButton kind="quiet" small icon="close" :label="t.close" @click="toasts.delete(each)" />
    </div>
  </div>
</template>

<style scoped>
.toasts {
  position: fixed;
  inset: 1rem 1rem auto auto;
  z-index: 20;
  width: min(24rem, 100vw - 2rem);
}
body:has(dialog[open]) .toasts:not(dialog *) {
  display: none;
}
.toast {
  display: flex;
  align-items: center;
  gap: 0.5rem;
  padding: 0.5rem 0.5rem 0.5rem 1rem;
  border: 1px solid var(--tone);
  border-radius: var(--radius);
  background: var(--tone-soft);
  box-shadow: var(--shadow);
}
</style>
