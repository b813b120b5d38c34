<script setup lang="ts">
import { onUnmounted } from "vue";
import { api, describe, hasCode } from "@/lib/api";
import { useLoad } from "@/lib/loading";
import t from "./messages";

const { artifactId } = defineProps<{ artifactId: string }>();
const url = useLoad(async (signal) => URL.createObjectURL(await api.download(artifactId, signal)));
onUnmounted(() => url.data && URL.revokeObjectURL(url.data));
</script>

<template>
  <img v-if="url.data" :src="url.data" :alt="t.attachment" />
  <span v-else-if="url.error" class="small muted">{{
    hasCode(url.error, "NOT_FOUND") ? t.gone : describe(url.error)
  }}</span>
</template>

<style scoped>
img {
  max-width: 100%;
  max-height: 10rem;
  border-radius: var(--radius);
}
</style>
