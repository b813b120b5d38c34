<script setup lang="ts">
import { newKey } from "@backstay/client";
import { computed, ref, useTemplateRef } from "vue";
import { useRouter } from "vue-router";
import { operations } from "@/lib/actor";
import { api } from "@/lib/api";
import { useAction } from "@/lib/loading";
import { useQuery } from "@/lib/query";
import { UiButton, UiDialog, UiEmpty, UiField, UiPage, UiState } from "@/ui";
import UiSchemaFields from "@/ui/UiSchemaFields.vue";
import { useRuns } from "../runs/listing";
import RunTable from "../runs/RunTable.vue";
import t from "./messages";

const router = useRouter();
const workflows = computed(() => operations.value.filter((each) => each.isWorkflow));
const key = useQuery("operation", workflows.value[0]?.operationKey);
const chosen = computed(() => workflows.value.find((each) => each.operationKey === key.value));
const runs = useRuns(computed(() => ({ operationKey: key.value })));

/** The open form's idempotency key, so that Start after a lost answer makes no second run. */
const starting = ref<string>();
const input = useTemplateRef("input");
const start = useAction(async () => {
  const run = await api.start(key.value, input.value?.read(), { idempotencyKey: starting.value });
  await router.push(`/workflows/${run.runId}`);
});
</script>

<template>
  <UiPage :title="t.title" :text="t.text">
    <UiEmpty v-if="!workflows.length" icon="workflow" :title="t.noWorkflows" />
    <template v-else>
      <div class="row fields">
        <UiField :label="t.workflow">
          <select v-model="key">
            <option v-for="each in workflows" :key="each.operationKey">
              {{ each.operationKey }}
            </option>
          </select>
        </UiField>
        <UiButton kind="primary" icon="play" :disabled="!chosen" @click="starting = newKey()">{{
          t.start
        }}</UiButton>
      </div>
      <p v-if="chosen?.description" class="muted text">{{ chosen.description }}</p>
      <UiState :of="runs">
        <template #default="{ data }"><RunTable :runs="data" under="/workflows" /></template>
        <template #empty><UiEmpty icon="workflow" :title="t.none" /></template>
      </UiState>
    </template>
    <UiDialog v-if="starting" :title="key" @close="starting = undefined" @submit="start.run">
      <UiSchemaFields ref="input" :schema="chosen?.inputSchema" :label="t.input" />
      <template #actions
        ><UiButton kind="primary" type="submit" :busy="start.busy">{{
          t.start
        }}</UiButton></template
      >
    </UiDialog>
  </UiPage>
</template>
