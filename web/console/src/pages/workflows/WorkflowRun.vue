<script setup lang="ts">
import { computed, reactive } from "vue";
import { api, everything } from "@/lib/api";
import { useRunEvents } from "@/lib/events";
import { formatNumber, formatTime } from "@/lib/format";
import { useLoad, usePolling } from "@/lib/loading";
import { UiButton, UiPage, UiState, UiStatus } from "@/ui";
import ui from "@/ui/messages";
import { trackWorkItems } from "../inbox/open";
import WorkItemPrompt from "../inbox/WorkItemPrompt.vue";
import CancelButton from "../runs/CancelButton.vue";
import { followers, rowsOf } from "./layout";
import t from "./messages";
import WorkflowGraph from "./WorkflowGraph.vue";

const MOST_DRAWN = 300;

const { runId } = defineProps<{ runId: string }>();
let isStale = false;
const graph = useLoad(async (signal) => {
  isStale = false;
  const pages = await everything(
    api.pages("/api/agent/runs/{runId}/graph", { path: { runId }, signal }),
    (page) => [page],
  );
  return { run: pages[0]?.run, nodes: rowsOf(pages.flatMap((page) => page.nodes)).flat() };
});
const run = computed(() => graph.data?.run);

// The server knows what events mean for a node. They only say when to ask it again.
const workItems = reactive(new Map<string, string>());
const { connected } = useRunEvents(
  () => (run.value && !run.value.endedAt ? runId : undefined),
  (events) => {
    for (const event of events) trackWorkItems(workItems, event);
    isStale ||= events.some((event) => !event.type.startsWith("output."));
  },
);
const waiting = computed(() => (run.value?.endedAt ? [] : [...workItems.values()].slice(0, 5)));
usePolling(graph, 0.3, () => isStale || Boolean(graph.data && graph.error));
</script>

<template>
  <UiPage
    :title="run?.operationKey ?? t.workflow"
    :text="run ? `${run.actorId} · ${formatTime(run.createdAt)}` : undefined"
    :back="{ to: { path: '/workflows', query: { operation: run?.operationKey } }, label: t.title }"
  >
    <template #beside
      ><span role="status"><UiStatus v-if="run" :status="run.status" /></span
    ></template>
    <template v-if="run" #actions>
      <UiButton icon="runs" :to="`/runs/${runId}`">{{ t.details }}</UiButton>
      <CancelButton :run />
    </template>
    <p v-if="!connected" class="notice tone-warn" role="status">{{ ui.reconnecting }}</p>
    <UiState v-slot="{ data }" :of="graph">
      <div class="sides">
        <div v-if="waiting.length" class="stack waiting">
          <WorkItemPrompt v-for="id in waiting" :key="id" :work-item-id="id" />
        </div>
        <WorkflowGraph v-if="data.nodes.length <= MOST_DRAWN" :nodes="data.nodes" />
        <p v-else class="notice tone-neutral">{{ t.tooLarge }}</p>

        <ol class="card plain" :aria-label="t.nodes">
          <li v-for="node in data.nodes" :key="node.nodeId" class="row">
            <div class="grow">
              <strong>{{ node.nodeId }}</strong>
              <span class="small muted">{{ node.nodeType }}</span>
              <p v-if="followers(node).length" class="small muted">
                {{ t.next(followers(node).join(", ")) }}
              </p>
              <code v-if="node.errorCode">{{ node.errorCode }}</code>
            </div>
            <span v-if="node.steps > 1" class="small muted">{{
              t.times(formatNumber(node.steps))
            }}</span>
            <UiStatus :status="node.state" />
          </li>
        </ol>
      </div>
    </UiState>
  </UiPage>
</template>

<style scoped>
.sides {
  display: grid;
  grid-template-columns: minmax(0, 1fr);
  align-items: start;
  gap: 1rem;
}
li {
  padding: 0.5rem 1rem;
  overflow-wrap: anywhere;
}
strong {
  margin-right: 0.5rem;
}
li + li {
  border-top: 1px solid var(--line);
}
@media (width >= 64rem) {
  .sides {
    grid-template: auto 1fr / minmax(0, 1fr) 23rem;
  }
  .sides > :not(.waiting, ol) {
    grid-area: 1 / 1 / span 2;
  }
}
</style>
