<script setup lang="ts">
/**
 * Its slot holds the rows. A cell may have the class `number`, and `wide` to hide on a phone.
 * What has the class `narrow` is shown only there.
 */
defineProps<{
  label: string;
  columns: (string | { label: string; class?: string; hidden?: boolean })[];
}>();
</script>

<template>
  <div class="frame" role="group" :aria-label="label" tabindex="0">
    <table :aria-label="label">
      <thead>
        <tr>
          <template v-for="(column, place) in columns" :key="place">
            <th v-if="typeof column === 'string'" scope="col">{{ column }}</th>
            <th v-else scope="col" :class="column.class">
              <span :class="{ 'visually-hidden': column.hidden }">{{ column.label }}</span>
            </th>
          </template>
        </tr>
      </thead>
      <tbody>
        <slot />
      </tbody>
    </table>
  </div>
</template>

<style scoped>
.frame {
  position: relative;
  overflow-x: auto;
  border: 1px solid var(--line);
  border-radius: var(--radius-large);
  background: var(--surface);
}
table {
  width: 100%;
  border-collapse: collapse;
  font-size: 0.875rem;
  font-variant-numeric: tabular-nums;
}
th {
  padding: 0.65rem 1rem;
  color: var(--muted);
  font-size: 0.78rem;
  font-weight: 600;
  text-align: start;
  white-space: nowrap;
}
table :deep(td) {
  padding: 0.6rem 1rem;
  border-top: 1px solid var(--line);
}
tbody :deep(tr:hover) {
  background: var(--page);
}
table :deep(.number) {
  text-align: end;
  white-space: nowrap;
}
table :deep(td > a:not(.button)) {
  color: inherit;
  font-weight: 600;
  text-decoration-color: var(--line-strong);
}
@media (width >= 48rem) {
  table :deep(.narrow) {
    display: none;
  }
}
@media (width < 48rem) {
  table :deep(:is(td, th).wide) {
    display: none;
  }
  th,
  table :deep(td) {
    padding-inline: 0.7rem;
  }
}
</style>
