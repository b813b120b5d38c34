<script setup lang="ts">
import type { Schemas } from "@backstay/client";
import { computed } from "vue";
import { formatJson, shortId } from "@/lib/format";
import { wordFor } from "@/lib/i18n";
import { UiDialog } from "@/ui";
import t from "./messages";

const { record, time } = defineProps<{ record: Schemas["AuditRecord"]; time: string }>();
const facts = computed(() =>
  [
    [t.time, time],
    [t.fields.actorId, record.actorId ?? "Backstay"],
    [t.fields.tenant, record.tenant],
    [t.fields.target, record.target],
    [t.decision, wordFor(t.decisions, record.decision)],
    [t.code, record.code],
    [t.redactions, record.redactions],
    [t.place, `${record.chain}:${record.position}`],
  ].filter(([, value]) => value),
);
</script>

<template>
  <UiDialog :title="record.action" wide>
    <dl class="facts">
      <div v-for="([name, value], place) in facts" :key="place">
        <dt>{{ name }}</dt>
        <dd>{{ value }}</dd>
      </div>
      <div v-if="record.runId">
        <dt>{{ t.fields.runId }}</dt>
        <dd>
          <RouterLink class="mono" :to="`/runs/${record.runId}`">{{
            shortId(record.runId)
          }}</RouterLink>
        </dd>
      </div>
    </dl>
    <pre v-if="record.facts">{{ formatJson(record.facts) }}</pre>
    <p v-if="record.digest" class="row small muted">
      {{ t.digest }}<code class="text">{{ record.digest }}</code>
    </p>
    <p class="row small muted">
      {{ t.link }}<code class="text">{{ record.link }}</code>
    </p>
  </UiDialog>
</template>
