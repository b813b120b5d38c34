<script setup lang="ts">
/** For a page that shows a run: the work item, if the actor may decide it. */
import { onUnmounted } from "vue";
import { api } from "@/lib/api";
import { useLoad } from "@/lib/loading";
import { UiState } from "@/ui";
import t from "./messages";
import { changes } from "./waiting";
import WorkItemCard from "./WorkItemCard.vue";

const { workItemId } = defineProps<{ workItemId: string }>();
const items = useLoad(async (signal) => {
  const { workItems } = await api.get("/api/agent/work-items", { query: { workItemId }, signal });
  changes.value++;
  return workItems;
});
onUnmounted(() => changes.value++);
</script>

<template>
  <UiState :of="items">
    <template #default="{ data }"
      ><WorkItemCard v-for="item in data" :key="item.workItemId" :item
    /></template>
    <template #empty
      ><p class="notice tone-warn">{{ t.forOthers }}</p></template
    >
  </UiState>
</template>
