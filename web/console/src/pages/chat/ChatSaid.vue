<script setup lang="ts">
import { computed } from "vue";
import { takeApart } from "./attachments";
import AttachedImage from "./AttachedImage.vue";
import t from "./messages";

const { message } = defineProps<{ message: string; imageIds?: string[] }>();
const parts = computed(() => takeApart(message));
</script>

<template>
  <article class="said stack tight" :aria-label="t.you">
    <div v-if="imageIds?.length" class="row">
      <AttachedImage v-for="id in imageIds" :key="id" :artifact-id="id" />
    </div>
    <p class="text">{{ parts.text }}</p>
    <details v-for="(file, place) in parts.files" :key="place" class="small">
      <summary class="text">{{ file.name }}</summary>
      <pre tabindex="0">{{ file.text }}</pre>
    </details>
    <slot />
  </article>
</template>

<style scoped>
.said {
  align-self: end;
  max-width: 85%;
  padding: 0.55rem 0.95rem;
  border-radius: var(--radius-large) var(--radius-large) 4px;
  background: var(--info-soft);
}
pre {
  max-height: 20rem;
  margin-block: 0.4rem;
  overflow-y: auto;
  background: var(--surface);
}
</style>
