<script setup lang="ts">
import { watch } from "vue";
import { api } from "@/lib/api";
import { usePaged, usePolling } from "@/lib/loading";
import { UiButton, UiEmpty, UiPage, UiState } from "@/ui";
import t from "./messages";
import { changes } from "./waiting";
import WorkItemCard from "./WorkItemCard.vue";

const items = usePaged(async (cursor, signal) => {
  const page = await api.get("/api/agent/work-items", { query: { cursor, limit: 20 }, signal });
  return { items: page.workItems, nextCursor: page.nextCursor };
});
// A list that shifted by itself could put another item's button under the pointer.
usePolling(items, 3, () => !items.data?.length);
watch(changes, items.reload);
</script>

<template>
  <UiPage :title="t.title" :text="t.text">
    <template #actions
      ><UiButton icon="refresh" @click="changes++">{{ t.refresh }}</UiButton></template
    >
    <UiState :of="items">
      <template #default="{ data }"
        ><WorkItemCard v-for="item in data" :key="item.workItemId" :item
      /></template>
      <template #empty><UiEmpty icon="inbox" :title="t.none" :text="t.noneText" /></template>
    </UiState>
  </UiPage>
</template>

<style scoped>
article {
  max-width: 48rem;
}
</style>
