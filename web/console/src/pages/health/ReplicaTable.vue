<script setup lang="ts">
import type { Schemas } from "@backstay/client";
import { api } from "@/lib/api";
import { formatNumber, formatTime, shortId } from "@/lib/format";
import { wordFor } from "@/lib/i18n";
import { useLoad, usePolling } from "@/lib/loading";
import { UiBadge, UiState, UiTable } from "@/ui";
import t from "./messages";

const project = useLoad((signal) => api.get("/api/admin/project", { signal }));
usePolling(project, 5);

function rowsOf({ replicas, toolHosts, releaseDigest }: Schemas["GetProjectStatusResponse"]) {
  const executing = replicas.map(({ runtime, replicaId, state, runs, heardAt }) => ({
    service: wordFor(t.services, runtime === "agent" ? "agent-server" : `${runtime}-service`),
    name: shortId(replicaId),
    state,
    runs,
    heardAt,
  }));
  const hosts = toolHosts.map((host) => ({
    service: t.toolHost,
    name: host.name,
    state: host.problems.length
      ? "broken"
      : host.releaseDigest === releaseDigest
        ? "serving"
        : "other",
    runs: undefined,
    heardAt: undefined,
  }));
  return [...executing.sort((one, other) => one.service.localeCompare(other.service)), ...hosts];
}
</script>

<template>
  <h2>
    {{ t.replicas }}
    <span v-if="project.data?.releaseDigest" class="small muted"
      >· {{ t.release(project.data.releaseDigest.slice(0, 12)) }}</span
    >
  </h2>
  <UiState v-slot="{ data }" :of="project">
    <p v-for="problem in data.problems" :key="problem" class="notice tone-bad text" lang="en">
      {{ problem }}
    </p>
    <UiTable
      :label="t.replicas"
      :columns="[
        t.service,
        t.replica,
        t.state,
        { label: t.runs, class: 'number wide' },
        { label: t.heard, class: 'wide' },
      ]"
    >
      <tr v-for="(row, place) in rowsOf(data)" :key="place">
        <td>{{ row.service }}</td>
        <td class="mono muted text">{{ row.name }}</td>
        <td>
          <UiBadge
            :tone="row.state === 'serving' ? 'good' : row.state === 'lost' ? 'bad' : 'warn'"
            >{{ wordFor(t.states, row.state) }}</UiBadge
          >
        </td>
        <td class="number wide">{{ formatNumber(row.runs) }}</td>
        <td class="wide muted">{{ formatTime(row.heardAt) }}</td>
      </tr>
    </UiTable>
  </UiState>
</template>
