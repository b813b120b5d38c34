<script setup lang="ts">
import { api } from "@/lib/api";
import { formatTime } from "@/lib/format";
import { wordFor } from "@/lib/i18n";
import { useLoad, usePolling } from "@/lib/loading";
import { UiState } from "@/ui";
import t from "./messages";

const owed = useLoad(async (signal) =>
  (await api.get("/api/admin/outbox", { signal })).queues.filter((queue) => queue.pending),
);
usePolling(owed, 5);
</script>

<template>
  <h2>{{ t.outbox }}</h2>
  <UiState :of="owed">
    <template #default="{ data }">
      <p
        v-for="queue in data"
        :key="queue.service"
        class="notice"
        :class="queue.retried ? 'tone-warn' : 'tone-neutral'"
      >
        <strong>{{ wordFor(t.services, queue.service) }}</strong> ·
        {{ t.owed(queue.pending, formatTime(queue.oldestCreatedAt)) }}
      </p>
    </template>
    <template #empty
      ><p class="muted">{{ t.nothingOwed }}</p></template
    >
  </UiState>
</template>
