<script setup lang="ts">
import { computed, watch } from "vue";
import { authority } from "@/lib/actor";
import { api } from "@/lib/api";
import { formatTime } from "@/lib/format";
import { wordFor } from "@/lib/i18n";
import { useLoad, usePaged, usePolling } from "@/lib/loading";
import { useQuery } from "@/lib/query";
import { UiBadge, UiButton, UiEmpty, UiPage, UiState, UiStatus, UiTabs } from "@/ui";
import { toneOf } from "@/ui/tones";
import { readEntries, type View } from "./entries";
import MemberList from "./MemberList.vue";
import t from "./messages";

const { runId } = defineProps<{ runId: string }>();
const view = useQuery<View>("view", "tasks");

const team = useLoad(
  (signal) => api.get("/api/agent/runs/{runId}/team", { path: { runId }, signal }),
  () => runId,
);
const run = useLoad(
  (signal) => api.get("/api/agent/runs/{runId}", { path: { runId }, signal }),
  () => runId,
);
const entries = usePaged(
  (cursor, signal) => readEntries(view.value, runId, cursor, signal),
  () => [view.value, runId],
);
usePolling(run, 2, () => Boolean(run.data && !run.data.endedAt));
// After the run, so that the last reading is of a team that has ended.
watch(
  () => run.data,
  (_, before) => before && entries.reload(),
);

const isOwner = computed(() => run.data?.actorId === authority.value?.actor?.id);
</script>

<template>
  <UiPage
    :title="run.data?.operationKey ?? t.team"
    :back="{ to: { path: '/teams', query: { team: run.data?.operationKey } }, label: t.title }"
  >
    <template #beside><UiStatus v-if="run.data" :status="run.data.status" /></template>
    <template #actions
      ><UiButton :to="`/runs/${runId}`">{{ t.openRun }}</UiButton></template
    >
    <UiState v-slot="{ data: found }" :of="team">
      <MemberList :members="found.team?.members ?? []" />
      <UiTabs v-model="view" :label="t.team" :tabs="isOwner ? t.views : { tasks: t.views.tasks }" />
      <UiState :of="entries">
        <template #default="{ data }">
          <ol class="plain stack tight" :aria-label="t.views[view]">
            <li v-for="(entry, place) in data" :key="place" class="card stack tight">
              <div class="row">
                <h2 class="grow text">
                  <RouterLink v-if="entry.runId" :to="`/runs/${entry.runId}`">{{
                    entry.heading()
                  }}</RouterLink>
                  <template v-else>{{ entry.heading() }}</template>
                </h2>
                <UiBadge
                  v-if="entry.status"
                  :tone="entry.status === 'open' ? 'info' : toneOf(entry.status)"
                  >{{ wordFor(t.statuses, entry.status) }}</UiBadge
                >
              </div>
              <p v-if="entry.text" class="text">{{ entry.text }}</p>
              <p class="small muted">
                {{
                  [entry.member, formatTime(entry.at), entry.errorCode].filter(Boolean).join(" · ")
                }}
              </p>
            </li>
          </ol>
        </template>
        <template #empty><UiEmpty icon="fork" :title="t.nothing[view]" /></template>
      </UiState>
    </UiState>
  </UiPage>
</template>
