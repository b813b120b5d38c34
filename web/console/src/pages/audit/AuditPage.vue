<script setup lang="ts">
import type { Schemas } from "@backstay/client";
import { computed, reactive, ref } from "vue";
import { authority, may } from "@/lib/actor";
import { api } from "@/lib/api";
import { wordFor } from "@/lib/i18n";
import { usePaged } from "@/lib/loading";
import { language } from "@/lib/preferences";
import { useQuery } from "@/lib/query";
import { UiBadge, UiButton, UiEmpty, UiField, UiPage, UiState, UiTable } from "@/ui";
import t from "./messages";
import RecordDialog from "./RecordDialog.vue";
import VerifyDialog from "./VerifyDialog.vue";

const TONES = { allowed: "good", redacted: "warn", refused: "bad" } as const;

const given = reactive({
  actorId: useQuery("actorId"),
  action: useQuery("action"),
  target: useQuery("target"),
  runId: useQuery("runId"),
  tenant: useQuery("tenant"),
  decision: useQuery("decision"),
  since: useQuery("since"),
  until: useQuery("until"),
});
const isOperator = computed(() => authority.value?.actor?.tenant === "default");
const inspected = ref<Schemas["AuditRecord"]>();
const verifying = ref(false);

const records = usePaged(
  async (cursor, signal) => {
    const filters = Object.fromEntries(Object.entries(given).filter(([, value]) => value));
    const [since, until] = [given.since, given.until].map((local) =>
      local ? new Date(local).toISOString() : undefined,
    );
    const page = await api.get("/api/admin/audit", {
      query: { ...filters, since, until, cursor },
      signal,
    });
    return { items: page.records, nextCursor: page.nextCursor };
  },
  () => Object.values(given),
);

const exactly = (time?: string | null) =>
  new Date(time ?? 0).toLocaleString(language.value, { dateStyle: "medium", timeStyle: "medium" });
</script>

<template>
  <UiPage :title="t.title" :text="t.text">
    <template #actions>
      <UiButton
        v-if="isOperator && may('system.audit.verify')"
        icon="shield"
        @click="verifying = true"
        >{{ t.verify }}</UiButton
      >
    </template>
    <div class="filters">
      <template v-for="(label, name) in t.fields" :key="name">
        <UiField v-if="name !== 'tenant' || isOperator" :label>
          <input
            v-model.lazy.trim="given[name]"
            :placeholder="name === 'tenant' ? 'default' : t.any"
          />
        </UiField>
      </template>
      <UiField :label="t.decision">
        <select v-model="given.decision">
          <option value="">{{ t.any }}</option>
          <option v-for="(words, value) in t.decisions" :key="value" :value>{{ words }}</option>
        </select>
      </UiField>
      <UiField :label="t.since"><input v-model.lazy="given.since" type="datetime-local" /></UiField>
      <UiField :label="t.until"><input v-model.lazy="given.until" type="datetime-local" /></UiField>
    </div>
    <UiState :of="records">
      <template #default="{ data }">
        <UiTable
          :label="t.title"
          :columns="[
            { label: t.time, class: 'wide' },
            t.fields.action,
            { label: t.fields.actorId, class: 'wide' },
            { label: t.fields.target, class: 'wide' },
            t.decision,
            { label: t.details, hidden: true },
          ]"
        >
          <tr v-for="record in data" :key="record.link">
            <td class="wide muted clip">{{ exactly(record.at) }}</td>
            <td>
              <code>{{ record.action }}</code>
              <p class="narrow small muted text">
                {{ record.actorId ?? "Backstay" }} · {{ exactly(record.at) }}
              </p>
            </td>
            <td class="wide clip name">{{ record.actorId ?? "Backstay" }}</td>
            <td class="wide clip name">{{ record.target }}</td>
            <td>
              <UiBadge :tone="TONES[record.decision]"
                >{{ wordFor(t.decisions, record.decision)
                }}{{ record.times > 1 ? ` ×${record.times}` : "" }}</UiBadge
              >
            </td>
            <td class="number">
              <UiButton small kind="quiet" @click="inspected = record">{{ t.details }}</UiButton>
            </td>
          </tr>
        </UiTable>
      </template>
      <template #empty>
        <UiEmpty icon="search" :title="t.noMatch"
          ><UiButton to="/audit">{{ t.clear }}</UiButton></UiEmpty
        >
      </template>
    </UiState>
    <RecordDialog
      v-if="inspected"
      :record="inspected"
      :time="exactly(inspected.at)"
      @close="inspected = undefined"
    />
    <VerifyDialog v-if="verifying" @close="verifying = false" />
  </UiPage>
</template>

<style scoped>
.filters {
  display: grid;
  grid-template-columns: repeat(auto-fill, minmax(min(13.5rem, 45%), 1fr));
  gap: 0.75rem;
}
.name {
  max-width: 13rem;
}
</style>
