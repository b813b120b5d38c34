<script setup lang="ts">
/** A share from 0 to 1, as a bar. Put the figure beside it, since screen readers skip it. */
import type { Tone } from "@/lib/toasts";

const { tone = "info" } = defineProps<{ share: number; tone?: Tone }>();
</script>

<template>
  <span class="meter" :class="`tone-${tone}`" aria-hidden="true">
    <span :style="{ width: `${100 * Math.min(1, share || 0)}%` }" />
  </span>
</template>

<style scoped>
span {
  display: block;
  height: 6px;
  border-radius: 3px;
}
.meter {
  min-width: 3rem;
  background: var(--sunken);
}
.meter > span {
  background: var(--tone);
}
</style>
