<script setup lang="ts">
import { ref } from "vue";
import { api } from "@/lib/api";
import { useAction, usePaged } from "@/lib/loading";
import { UiBadge, UiButton, UiDialog, UiEmpty, UiField, UiState, UiTable } from "@/ui";
import AccessFields from "./AccessFields.vue";
import { managesAllTenants, ownTenant } from "./directory";
import t from "./messages";
import TokenDialog from "./TokenDialog.vue";

const { tenant } = defineProps<{ tenant: string }>();
const draft = ref<{ id: string; tenant: string; roles: string[]; scopes: string[] }>();
const made = ref<{ id: string; token: string }>();

const actors = usePaged(
  async (cursor, signal) => {
    const page = await api.get("/api/admin/actors", { query: { tenant, cursor }, signal });
    return { items: page.actors, nextCursor: page.nextCursor };
  },
  () => tenant,
);

const create = useAction(async () => {
  if (!draft.value) return;
  made.value = await api.post("/api/admin/actors", { body: draft.value });
  draft.value = undefined;
  await actors.reload();
});
</script>

<template>
  <div class="row fields">
    <slot /><span class="grow" />
    <UiButton
      kind="primary"
      icon="plus"
      @click="draft = { id: '', tenant: tenant || ownTenant, roles: [], scopes: [] }"
      >{{ t.newActor }}</UiButton
    >
  </div>
  <UiState :of="actors">
    <template #default="{ data }">
      <UiTable
        :label="t.actors"
        :columns="[
          t.id,
          { label: t.tenant, class: 'wide' },
          t.roles,
          { label: t.scopes, class: 'wide' },
          t.status,
        ]"
      >
        <tr v-for="actor in data" :key="actor.id">
          <td class="text">
            <RouterLink :to="`/access/${actor.id}`">{{ actor.id }}</RouterLink>
          </td>
          <td class="wide">{{ actor.tenant }}</td>
          <td>{{ actor.roles.join(", ") || "–" }}</td>
          <td class="wide muted">{{ actor.scopes.join(", ") || "–" }}</td>
          <td>
            <UiBadge :tone="actor.disabled ? 'neutral' : 'good'">{{
              actor.disabled ? t.disabled : t.active
            }}</UiBadge>
          </td>
        </tr>
      </UiTable>
    </template>
    <template #empty><UiEmpty icon="people" :title="t.noActors" /></template>
  </UiState>

  <UiDialog v-if="draft" :title="t.newActor" @close="draft = undefined" @submit="create.run">
    <UiField :label="t.id"
      ><input v-model.trim="draft.id" required maxlength="128" autocapitalize="off"
    /></UiField>
    <UiField v-if="managesAllTenants" :label="t.tenant"
      ><input v-model.lazy.trim="draft.tenant" required autocapitalize="off"
    /></UiField>
    <AccessFields
      v-model:roles="draft.roles"
      v-model:scopes="draft.scopes"
      :tenant="draft.tenant"
    />
    <template #actions
      ><UiButton type="submit" kind="primary" :busy="create.busy">{{
        t.create
      }}</UiButton></template
    >
  </UiDialog>
  <TokenDialog v-if="made" :actor-id="made.id" :token="made.token" @close="made = undefined" />
</template>
