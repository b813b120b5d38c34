<script setup lang="ts">
import { type IconName, icons } from "./icons";

const { size = 18 } = defineProps<{ name: IconName; size?: number }>();
</script>

<template>
  <svg viewBox="0 0 24 24" :width="size" :height="size" aria-hidden="true">
    <path :d="icons[name]" />
  </svg>
</template>

<style scoped>
svg {
  flex: none;
  fill: none;
  stroke: currentColor;
  stroke-width: 1.75;
  stroke-linecap: round;
  stroke-linejoin: round;
}
</style>
