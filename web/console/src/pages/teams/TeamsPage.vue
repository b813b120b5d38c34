<script setup lang="ts">
import { computed } from "vue";
import { api, everything } from "@/lib/api";
import { useLoad, usePaged, usePolling } from "@/lib/loading";
import { useQuery } from "@/lib/query";
import RunTable from "@/pages/runs/RunTable.vue";
import { UiEmpty, UiField, UiPage, UiState } from "@/ui";
import MemberList from "./MemberList.vue";
import t from "./messages";

const named = useQuery("team");
const teams = useLoad((signal) =>
  everything(api.pages("/api/agent/teams", { signal }), (page) => page.teams),
);
const team = computed(
  () => teams.data?.find((each) => each.operationKey === named.value) ?? teams.data?.[0],
);
const operationKey = computed({
  get: () => team.value?.operationKey ?? "",
  set: (key) => (named.value = key),
});

const runs = usePaged(async (cursor, signal) => {
  if (!operationKey.value) return { items: [] };
  const page = await api.get("/api/agent/runs", {
    query: { operationKey: operationKey.value, cursor, limit: 20 },
    signal,
  });
  return { items: page.runs, nextCursor: page.nextCursor };
}, operationKey);
usePolling(runs, 5, () => Boolean(runs.data?.some((run) => !run.endedAt)));
</script>

<template>
  <UiPage :title="t.title" :text="t.text">
    <UiState :of="teams">
      <template #default="{ data: all }">
        <div class="row">
          <UiField :label="t.team">
            <select v-model="operationKey">
              <option v-for="each in all" :key="each.operationKey">{{ each.operationKey }}</option>
            </select>
          </UiField>
        </div>
        <MemberList :members="team?.members ?? []" />
        <h2>{{ t.runs }}</h2>
        <UiState :of="runs">
          <template #default="{ data }"><RunTable :runs="data" under="/teams" /></template>
          <template #empty
            ><p class="muted">{{ t.noRuns }}</p></template
          >
        </UiState>
      </template>
      <template #empty><UiEmpty icon="fork" :title="t.none" :text="t.noneText" /></template>
    </UiState>
  </UiPage>
</template>
