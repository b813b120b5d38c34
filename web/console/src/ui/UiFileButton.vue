<script setup lang="ts">
/** A button that asks for files. */
import { useTemplateRef } from "vue";
import UiButton from "./UiButton.vue";

defineOptions({ inheritAttrs: false });
defineProps<{ accept?: string; multiple?: boolean }>();
const emit = defineEmits<{ choose: [first: File, ...rest: File[]] }>();
const input = useTemplateRef("input");

function chosen() {
  const [first, ...rest] = input.value?.files ?? [];
  if (input.value) input.value.value = ""; // So that the same file can be chosen again.
  if (first) emit("choose", first, ...rest);
}
</script>

<template>
  <UiButton icon="upload" v-bind="$attrs" @click="input?.click()"><slot /></UiButton>
  <input ref="input" type="file" hidden :accept :multiple @change="chosen" />
</template>
