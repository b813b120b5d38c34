<script setup lang="ts">
import type { IconName } from "./icons";
import UiIcon from "./UiIcon.vue";

defineProps<{ icon: IconName; title: string; text?: string }>();
</script>

<template>
  <div class="empty">
    <span class="medal"><UiIcon :name="icon" :size="24" /></span>
    <p class="title">{{ title }}</p>
    <p v-if="text" class="muted text">{{ text }}</p>
    <slot />
  </div>
</template>

<style scoped>
.empty {
  display: flex;
  flex-direction: column;
  align-items: center;
  gap: 0.6rem;
  max-width: 30rem;
  margin: 0 auto;
  padding: 3rem 1rem;
  text-align: center;
}
.medal {
  display: grid;
  place-items: center;
  width: 3.25rem;
  height: 3.25rem;
  border-radius: 50%;
  background: var(--sunken);
  color: var(--accent);
}
.title {
  font: 550 1.25rem / 1.3 var(--display);
}
</style>
