<script setup lang="ts" generic="Key extends string">
/** Chooses among the views of a page. */
defineProps<{ label: string; tabs: Partial<Record<Key, string>> }>();
const chosen = defineModel<Key>({ required: true });
</script>

<template>
  <div class="tabs" role="group" :aria-label="label">
    <button
      v-for="(words, key) in tabs"
      :key
      type="button"
      :aria-pressed="key === chosen"
      @click="chosen = key as Key"
    >
      {{ words }}
    </button>
  </div>
</template>

<style scoped>
.tabs {
  display: flex;
  flex-wrap: wrap;
  gap: 0 1.4rem;
  border-bottom: 1px solid var(--line);
}
button {
  margin-bottom: -1px;
  padding: 0.5rem 0;
  border: 0;
  border-bottom: 2px solid transparent;
  background: none;
  color: var(--muted);
  font-weight: 550;
  cursor: pointer;
}
button:hover,
[aria-pressed="true"] {
  color: var(--text);
}
[aria-pressed="true"] {
  border-color: var(--accent);
}
</style>
