<script setup lang="ts">
/** Its model changes when the search is sent, or the box is emptied. */
import { ref, watch } from "vue";
import UiButton from "./UiButton.vue";

defineProps<{ label: string }>();
const query = defineModel<string>({ required: true });
const typed = ref(query.value);
watch(typed, (text) => text || (query.value = ""));
</script>

<template>
  <form class="row" role="search" @submit.prevent="query = typed">
    <input
      v-model.trim="typed"
      class="grow"
      type="search"
      :aria-label="label"
      :placeholder="label"
    />
    <UiButton type="submit" icon="search" :label />
  </form>
</template>
