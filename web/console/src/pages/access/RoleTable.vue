<script setup lang="ts">
import { computed, ref } from "vue";
import { api } from "@/lib/api";
import { confirm } from "@/lib/confirm";
import { useAction, useLoad } from "@/lib/loading";
import { UiButton, UiDialog, UiField, UiState, UiTable } from "@/ui";
import { listIn, ownTenant, readRoles } from "./directory";
import t from "./messages";

const ROLE = "/api/admin/tenants/{tenant}/roles/{name}";

const props = defineProps<{ tenant: string }>();
const shown = computed(() => props.tenant || ownTenant.value);
const draft = ref<{ name: string; permissions: string; exists?: boolean }>();
const roles = useLoad((signal) => readRoles(shown.value, signal), shown);
// To define a role is to replace any of that name.
const isTaken = computed(
  () => !draft.value?.exists && roles.data?.some(({ name }) => name === draft.value?.name),
);

const save = useAction(async (name: string, permissions: string) => {
  await api.put(ROLE, {
    path: { tenant: shown.value, name },
    body: { permissions: listIn(permissions) },
  });
  draft.value = undefined;
  await roles.reload();
});

const remove = useAction(async (name: string) => {
  if (!(await confirm({ title: t.deleteTitle(name), text: t.deleteText, action: t.delete })))
    return;
  await api.delete(ROLE, { path: { tenant: shown.value, name } });
  await roles.reload();
});
</script>

<template>
  <div class="row fields">
    <slot /><span class="grow" />
    <UiButton kind="primary" icon="plus" @click="draft = { name: '', permissions: '' }">{{
      t.newRole
    }}</UiButton>
  </div>
  <UiState v-slot="{ data }" :of="roles">
    <UiTable
      :label="t.roles"
      :columns="[
        t.name,
        t.permissions,
        { label: t.definedBy, class: 'wide' },
        { label: t.edit, hidden: true },
      ]"
    >
      <tr v-for="{ name, permissions, tenant: owner } in data" :key="name">
        <td>
          <strong>{{ name }}</strong>
        </td>
        <td class="mono text">{{ permissions.join(", ") || "–" }}</td>
        <td class="wide muted">{{ owner ?? t.project }}</td>
        <td class="number">
          <template v-if="owner">
            <UiButton
              small
              kind="quiet"
              @click="draft = { name, permissions: permissions.join('\n'), exists: true }"
              >{{ t.edit }}</UiButton
            >
            <UiButton small kind="quiet" icon="trash" :label="t.delete" @click="remove.run(name)" />
          </template>
        </td>
      </tr>
    </UiTable>
  </UiState>

  <UiDialog
    v-if="draft"
    :title="draft.exists ? draft.name : t.newRole"
    @close="draft = undefined"
    @submit="save.run(draft.name, draft.permissions)"
  >
    <UiField v-if="!draft.exists" :label="t.name" :error="isTaken ? t.taken : undefined"
      ><input v-model.trim="draft.name" required autocapitalize="off"
    /></UiField>
    <UiField :label="t.permissions" :hint="t.permissionsHint">
      <textarea v-model="draft.permissions" class="mono" rows="6" />
    </UiField>
    <template #actions
      ><UiButton type="submit" kind="primary" :disabled="isTaken" :busy="save.busy">{{
        t.save
      }}</UiButton></template
    >
  </UiDialog>
</template>
