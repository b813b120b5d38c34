<script setup lang="ts">
import { wordFor } from "@/lib/i18n";
import t from "./messages";
import { toneOf } from "./tones";
import UiBadge from "./UiBadge.vue";

defineProps<{ status: string }>();
</script>

<template>
  <UiBadge :tone="toneOf(status)">
    <span class="dot" :class="{ live: status === 'running' }" />{{ wordFor(t.statuses, status) }}
  </UiBadge>
</template>

<style scoped>
.dot {
  width: 6px;
  height: 6px;
  border-radius: 50%;
  background: currentColor;
}
.live {
  animation: pulse 1.2s infinite;
}
</style>
