<script setup lang="ts">
import type { Schemas } from "@backstay/client";
import { formatDuration, formatTime, shortId } from "@/lib/format";
import { UiStatus, UiTable } from "@/ui";
import t from "./messages";

const { under = "/runs" } = defineProps<{ runs: Schemas["Run"][]; under?: string }>();
</script>

<template>
  <UiTable
    :label="t.title"
    :columns="[
      t.operation,
      t.status,
      { label: t.actor, class: 'wide' },
      { label: t.started, class: 'wide' },
      { label: t.took, class: 'number wide' },
      { label: t.run, class: 'wide' },
    ]"
  >
    <tr v-for="run in runs" :key="run.runId">
      <td>
        <RouterLink :to="`${under}/${run.runId}`">{{ run.operationKey }}</RouterLink>
        <p class="narrow small muted">{{ formatTime(run.createdAt) }}</p>
      </td>
      <td><UiStatus :status="run.status" /></td>
      <td class="wide">{{ run.actorId }}</td>
      <td class="wide muted">{{ formatTime(run.createdAt) }}</td>
      <td class="number wide">{{ formatDuration(run.createdAt, run.endedAt) }}</td>
      <td class="wide mono muted">{{ shortId(run.runId) }}</td>
    </tr>
  </UiTable>
</template>
