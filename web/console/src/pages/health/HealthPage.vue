<script setup lang="ts">
import { authority, may } from "@/lib/actor";
import { wordFor } from "@/lib/i18n";
import { useLoad, usePolling } from "@/lib/loading";
import { UiBadge, UiPage, UiState } from "@/ui";
import DeploymentTable from "./DeploymentTable.vue";
import t from "./messages";
import OutboxList from "./OutboxList.vue";
import ReplicaTable from "./ReplicaTable.vue";

/** All tenants share these, so they are the operator's to see. */
const mayOperate = (permission: string) =>
  may(permission) && authority.value?.actor?.tenant === "default";

// Not through the client, for which a 503 is a failure. Here it is an answer.
const services = useLoad(async (signal): Promise<Record<string, boolean>> => {
  const answer = await fetch("/health/ready", { signal })
    .then((response) => response.json())
    .catch(() => undefined);
  return { gateway: Boolean(answer?.services), ...answer?.services };
});
usePolling(services, 5);
</script>

<template>
  <UiPage :title="t.title" :text="t.text">
    <UiState v-slot="{ data }" :of="services">
      <ul class="plain services" :aria-label="t.title">
        <li v-for="(isUp, name) in data" :key="name" class="card row">
          <strong class="grow">{{ wordFor(t.services, name) }}</strong>
          <UiBadge :tone="isUp ? 'good' : 'bad'">{{ isUp ? t.up : t.down }}</UiBadge>
        </li>
      </ul>
    </UiState>
    <ReplicaTable v-if="mayOperate('system.releases.read')" />
    <DeploymentTable v-if="mayOperate('system.deployments.read')" />
    <OutboxList v-if="may('system.sources.forget')" />
  </UiPage>
</template>

<style scoped>
.services {
  display: grid;
  grid-template-columns: repeat(auto-fit, minmax(min(16rem, 100%), 1fr));
  gap: 0.75rem;
}
li.card {
  padding: 0.85rem 1rem;
}
</style>
