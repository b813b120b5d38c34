<script setup lang="ts">
import { ref } from "vue";
import { api } from "@/lib/api";
import { confirm } from "@/lib/confirm";
import { formatTime, shortId } from "@/lib/format";
import { useAction, usePaged } from "@/lib/loading";
import { UiButton, UiDialog, UiField, UiState, UiTable } from "@/ui";
import t from "./messages";
import TokenDialog from "./TokenDialog.vue";

const KEYS = "/api/admin/actors/{actorId}/keys";

const { actorId } = defineProps<{ actorId: string }>();
const draft = ref<{ name: string; days: number }>();
const token = ref<string>();

const keys = usePaged(async (cursor, signal) => {
  const page = await api.get(KEYS, { path: { actorId }, query: { cursor }, signal });
  return { items: page.keys, nextCursor: page.nextCursor };
});

const create = useAction(async (name: string, days: number) => {
  const expiresAt = days ? new Date(Date.now() + days * 86_400_000).toISOString() : undefined;
  token.value = (await api.post(KEYS, { path: { actorId }, body: { name, expiresAt } })).token;
  draft.value = undefined;
  await keys.reload();
});

const revoke = useAction(async (keyId: string) => {
  if (!(await confirm({ title: t.revokeTitle, text: t.revokeText, action: t.revoke }))) return;
  await api.delete(`${KEYS}/{keyId}`, { path: { actorId, keyId } });
  await keys.reload();
});
</script>

<template>
  <div class="row">
    <h2 class="grow">{{ t.keys }}</h2>
    <UiButton icon="key" @click="draft = { name: '', days: 90 }">{{ t.newKey }}</UiButton>
  </div>
  <UiState :of="keys">
    <template #default="{ data }">
      <UiTable
        :label="t.keys"
        :columns="[
          t.name,
          { label: t.created, class: 'wide' },
          t.expires,
          { label: t.revoke, hidden: true },
        ]"
      >
        <tr v-for="key in data" :key="key.keyId">
          <td class="text" :title="key.keyId">{{ key.name || shortId(key.keyId) }}</td>
          <td class="wide muted">{{ formatTime(key.createdAt) }}</td>
          <td>{{ key.expiresAt ? formatTime(key.expiresAt) : t.never }}</td>
          <td class="number">
            <UiButton small kind="quiet" @click="revoke.run(key.keyId)">{{ t.revoke }}</UiButton>
          </td>
        </tr>
      </UiTable>
    </template>
    <template #empty
      ><p class="muted">{{ t.noKeys }}</p></template
    >
  </UiState>

  <UiDialog
    v-if="draft"
    :title="t.newKey"
    @close="draft = undefined"
    @submit="create.run(draft.name, draft.days)"
  >
    <UiField :label="t.name"><input v-model.trim="draft.name" maxlength="100" /></UiField>
    <UiField :label="t.expires">
      <select v-model="draft.days">
        <option v-for="days in [7, 30, 90, 365, 0]" :key="days" :value="days">
          {{ days ? t.inDays(days) : t.never }}
        </option>
      </select>
    </UiField>
    <template #actions
      ><UiButton type="submit" kind="primary" :busy="create.busy">{{
        t.create
      }}</UiButton></template
    >
  </UiDialog>
  <TokenDialog v-if="token" :actor-id :token @close="token = undefined" />
</template>
