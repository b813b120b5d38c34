<script setup lang="ts">
import { computed } from "vue";
import { authority, operations } from "@/lib/actor";
import { api } from "@/lib/api";
import { formatDuration, formatTime, shortId } from "@/lib/format";
import { useLoad, usePolling } from "@/lib/loading";
import { useQuery } from "@/lib/query";
import { UiButton, UiPage, UiState, UiStatus, UiTabs } from "@/ui";
import { inWords } from "../usage/amounts";
import CancelButton from "./CancelButton.vue";
import t from "./messages";
import RunChildren from "./RunChildren.vue";
import RunContexts from "./RunContexts.vue";
import RunTrajectory from "./RunTrajectory.vue";

const VIEWS = { trajectory: RunTrajectory, context: RunContexts, children: RunChildren };

const props = defineProps<{ runId: string }>();
const view = useQuery<keyof typeof VIEWS>("view", "trajectory");
const loaded = useLoad(
  async (signal) => {
    const call = { path: { runId: props.runId }, signal };
    const run = await api.get("/api/agent/runs/{runId}", call);
    const { total } = await api.get("/api/agent/runs/{runId}/usage", call);
    const ending =
      run.status === "failed" ? await api.get("/api/agent/runs/{runId}/result", call) : undefined;
    return { run, total, error: ending?.error };
  },
  () => props.runId,
);
const run = computed(() => loaded.data?.run);
usePolling(loaded, 2, () => Boolean(run.value && !run.value.endedAt));

const operation = computed(() =>
  operations.value.find((each) => each.operationKey === run.value?.operationKey),
);
const isOwnChat = computed(
  () =>
    operation.value?.takesMessage &&
    !run.value?.parentRunId &&
    run.value?.actorId === authority.value?.actor?.id,
);
// Each read of a trajectory is audited, so it is repeated only when the run has moved on.
const progress = computed(() => JSON.stringify([run.value?.status, loaded.data?.total]));
</script>

<template>
  <UiPage :title="run?.operationKey ?? t.run" :back="{ to: '/runs', label: t.title }">
    <template #beside><UiStatus v-if="run" :status="run.status" /></template>
    <template v-if="run" #actions>
      <UiButton v-if="operation?.isWorkflow" icon="workflow" :to="`/workflows/${runId}`">{{
        t.openGraph
      }}</UiButton>
      <UiButton v-if="isOwnChat" icon="chat" :to="`/chat/${run.sessionId}`">{{
        t.openChat
      }}</UiButton>
      <CancelButton :run @cancelled="loaded.reload" />
    </template>
    <UiState v-slot="{ data }" :of="loaded">
      <p v-if="data.error" class="notice tone-bad">
        {{ data.error.message }} <code>{{ data.error.code }}</code>
      </p>
      <dl class="card facts">
        <div>
          <dt>{{ t.actor }}</dt>
          <dd>{{ data.run.actorId }}</dd>
        </div>
        <div>
          <dt>{{ t.started }}</dt>
          <dd>{{ formatTime(data.run.createdAt) }}</dd>
        </div>
        <div>
          <dt>{{ t.took }}</dt>
          <dd>{{ formatDuration(data.run.createdAt, data.run.endedAt) }}</dd>
        </div>
        <div>
          <dt>{{ t.tokens }}</dt>
          <dd>
            {{ inWords(data.total ?? undefined, "input") }} /
            {{ inWords(data.total ?? undefined, "output") }}
          </dd>
        </div>
        <div v-if="data.run.deployment">
          <dt>{{ t.model }}</dt>
          <dd>{{ data.run.deployment }}</dd>
        </div>
        <div v-if="data.run.engine">
          <dt>{{ t.engine }}</dt>
          <dd>{{ data.run.engine }}</dd>
        </div>
        <div>
          <dt>{{ t.release }}</dt>
          <dd class="mono">{{ data.run.releaseDigest.slice(0, 12) }}</dd>
        </div>
        <div v-if="data.run.parentRunId">
          <dt>{{ t.parent }}</dt>
          <dd class="mono">
            <RouterLink :to="`/runs/${data.run.parentRunId}`">{{
              shortId(data.run.parentRunId)
            }}</RouterLink>
          </dd>
        </div>
        <div class="id">
          <dt>{{ t.run }}</dt>
          <dd class="mono">{{ runId }}</dd>
        </div>
      </dl>
      <UiTabs v-model="view" :label="t.views" :tabs="t.tabs" />
      <component :is="VIEWS[view]" :key="runId" :run-id :progress />
    </UiState>
  </UiPage>
</template>

<style scoped>
.id {
  grid-column: span 2;
}
</style>
