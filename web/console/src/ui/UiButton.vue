<script setup lang="ts">
import { type RouteLocationRaw, RouterLink } from "vue-router";
import type { IconName } from "./icons";
import UiIcon from "./UiIcon.vue";

const { type = "button" } = defineProps<{
  kind?: "primary" | "danger" | "quiet";
  type?: "button" | "submit";
  icon?: IconName;
  /** The name of a button that shows only its icon. */
  label?: string;
  small?: boolean;
  busy?: boolean;
  disabled?: boolean;
  /** Makes it a link. */
  to?: RouteLocationRaw;
}>();
</script>

<template>
  <component
    :is="to ? RouterLink : 'button'"
    v-bind="to ? { to } : { type, disabled: disabled || busy }"
    class="button"
    :class="[kind, { small, busy, square: label }]"
    :aria-label="label"
    :title="label"
  >
    <UiIcon v-if="icon" :name="icon" :size="small ? 16 : 18" /><slot />
  </component>
</template>

<style scoped>
.button {
  --size: 2.375rem;
  display: inline-flex;
  flex: none;
  align-items: center;
  justify-content: center;
  gap: 0.4rem;
  min-height: var(--size);
  padding: 0 0.9rem;
  border: 1px solid color-mix(in srgb, var(--line-strong) 55%, transparent);
  border-radius: var(--radius);
  background: var(--surface);
  color: var(--text);
  font-weight: 550;
  text-decoration: none;
  white-space: nowrap;
  vertical-align: middle;
  cursor: pointer;
}
.button:hover {
  background: var(--sunken);
}
.small {
  --size: 1.875rem;
  padding: 0 0.6rem;
}
.square {
  width: var(--size);
  padding: 0;
}
.primary {
  border-color: transparent;
  background: var(--primary);
  color: var(--on-primary);
}
.primary:hover {
  background: color-mix(in srgb, var(--primary) 86%, var(--page));
}
.danger {
  color: var(--bad);
}
.danger:hover {
  background: var(--bad-soft);
}
.quiet {
  border-color: transparent;
  background: none;
  color: var(--muted);
}
.quiet:hover {
  color: var(--text);
}
.button:disabled {
  opacity: 0.45;
  cursor: default;
}
.busy {
  animation: pulse 1.2s infinite;
}
</style>
