<script setup lang="ts">
import type { Tone } from "@/lib/toasts";

const { tone = "neutral" } = defineProps<{ tone?: Tone }>();
</script>

<template>
  <span class="badge" :class="`tone-${tone}`"><slot /></span>
</template>

<style scoped>
.badge {
  display: inline-flex;
  align-items: center;
  gap: 0.35rem;
  padding: 0.1rem 0.55rem;
  border-radius: 1rem;
  background: var(--tone-soft);
  color: var(--tone);
  font-size: 0.78rem;
  font-weight: 600;
  white-space: nowrap;
}
</style>
