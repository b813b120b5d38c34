<script setup lang="ts">
/** Names the one input, select or textarea in its slot. */
defineProps<{ label: string; hint?: string; error?: string }>();
</script>

<template>
  <div class="field">
    <label
      ><span class="small name">{{ label }}</span
      ><slot
    /></label>
    <p v-if="error" class="small error" role="alert">{{ error }}</p>
    <p v-else-if="hint" class="small muted">{{ hint }}</p>
  </div>
</template>

<style scoped>
.field,
label {
  display: flex;
  flex-direction: column;
  gap: 0.3rem;
  min-width: 0;
}
.name {
  font-weight: 600;
}
.error {
  color: var(--bad);
}
</style>
