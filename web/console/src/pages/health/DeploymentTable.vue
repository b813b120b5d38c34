<script setup lang="ts">
import { api, everything } from "@/lib/api";
import { wordFor } from "@/lib/i18n";
import { useLoad, usePolling } from "@/lib/loading";
import { UiBadge, UiState, UiTable } from "@/ui";
import t from "./messages";

const TONES = { ready: "good", limited: "warn", unknown: "neutral", unready: "bad" } as const;

const deployments = useLoad((signal) =>
  everything(api.pages("/api/admin/deployments", { signal }), (page) => page.deployments),
);
usePolling(deployments, 5);
</script>

<template>
  <h2>{{ t.deployments }}</h2>
  <UiState :of="deployments">
    <template #default="{ data }">
      <UiTable
        :label="t.deployments"
        :columns="[
          t.deployment,
          t.state,
          { label: t.routes, class: 'wide' },
          { label: t.load, class: 'number wide' },
        ]"
      >
        <tr v-for="each in data" :key="each.name">
          <td>
            <strong>{{ each.name }}</strong>
            <p class="small muted text">
              {{ [each.model, each.endpoint].filter(Boolean).join(" · ") }}
            </p>
          </td>
          <td>
            <UiBadge :tone="TONES[each.readiness]">{{
              wordFor(t.readiness, each.readiness)
            }}</UiBadge>
            <p v-if="each.readiness !== 'ready'" class="small muted text" lang="en">
              {{ each.detail }}
            </p>
          </td>
          <td class="wide">{{ each.routes.join(", ") }}</td>
          <td class="number wide">{{ each.activeRequests }} / {{ each.waitingRequests }}</td>
        </tr>
      </UiTable>
    </template>
    <template #empty
      ><p class="muted">{{ t.noDeployments }}</p></template
    >
  </UiState>
</template>
