<script setup lang="ts">
import type { Schemas } from "@backstay/client";
import { computed } from "vue";
import { may, operations } from "@/lib/actor";
import { useQuery } from "@/lib/query";
import { UiButton, UiEmpty, UiField, UiPage, UiState } from "@/ui";
import ui from "@/ui/messages";
import { useRuns } from "./listing";
import t from "./messages";
import RunTable from "./RunTable.vue";

const STATUSES = [
  "accepted",
  "running",
  "awaiting-approval",
  "waiting",
  "completed",
  "failed",
  "cancelled",
] as const;

const status = useQuery("status");
const operation = useQuery("operation");
const actor = useQuery("actor");
const filters = computed(() => ({
  status: (status.value || undefined) as Schemas["Run"]["status"] | undefined,
  operationKey: operation.value || undefined,
  actorId: actor.value || undefined,
}));
const runs = useRuns(filters);
</script>

<template>
  <UiPage :title="t.title" :text="t.text">
    <template #actions
      ><UiButton icon="refresh" @click="runs.reload">{{ t.refresh }}</UiButton></template
    >
    <div class="filters">
      <UiField :label="t.status">
        <select v-model="status">
          <option value="">{{ t.any }}</option>
          <option v-for="value in STATUSES" :key="value" :value>{{ ui.statuses[value] }}</option>
        </select>
      </UiField>
      <UiField :label="t.operation"
        ><input v-model.lazy.trim="operation" list="operations" :placeholder="t.any"
      /></UiField>
      <UiField v-if="may('system.runs.read')" :label="t.actor"
        ><input v-model.lazy.trim="actor" :placeholder="t.any"
      /></UiField>
      <datalist id="operations">
        <option v-for="each in operations" :key="each.operationKey" :value="each.operationKey" />
      </datalist>
    </div>
    <UiState :of="runs">
      <template #default="{ data }"><RunTable :runs="data" /></template>
      <template #empty>
        <UiEmpty v-if="status || operation || actor" icon="search" :title="t.noMatch"
          ><UiButton to="/runs">{{ t.clear }}</UiButton></UiEmpty
        >
        <UiEmpty v-else icon="runs" :title="t.none" :text="t.noneText" />
      </template>
    </UiState>
  </UiPage>
</template>

<style scoped>
.filters {
  display: grid;
  grid-template-columns: repeat(auto-fill, minmax(min(12rem, 45%), 1fr));
  gap: 0.75rem;
}
</style>
