<script setup lang="ts">
import { reactive, watch } from "vue";
import { may } from "@/lib/actor";
import { api } from "@/lib/api";
import { confirm } from "@/lib/confirm";
import { useAction, useLoad } from "@/lib/loading";
import { toast } from "@/lib/toasts";
import { UiBadge, UiButton, UiPage, UiState } from "@/ui";
import AccessFields from "./AccessFields.vue";
import KeyTable from "./KeyTable.vue";
import t from "./messages";

const { id } = defineProps<{ id: string }>();
const actor = useLoad(
  (signal) => api.get("/api/admin/actors/{id}", { path: { id }, signal }),
  () => id,
);
const draft = reactive({ roles: [] as string[], scopes: [] as string[] });
watch(
  () => actor.data,
  (data) => data && Object.assign(draft, { roles: data.roles, scopes: data.scopes }),
);

const update = useAction(async (body: Partial<typeof draft> & { disabled?: boolean }) => {
  if (
    body.disabled &&
    !(await confirm({ title: t.disableTitle(id), text: t.disableText, action: t.disable }))
  )
    return;
  actor.data = await api.patch("/api/admin/actors/{id}", { path: { id }, body });
  toast(t.saved);
});
</script>

<template>
  <UiPage
    :title="id"
    :text="actor.data && `${t.tenant} ${actor.data.tenant}`"
    :back="{ to: '/access', label: t.title }"
  >
    <template #beside
      ><UiBadge v-if="actor.data?.disabled">{{ t.disabled }}</UiBadge></template
    >
    <template #actions>
      <UiButton v-if="actor.data" @click="update.run({ disabled: !actor.data.disabled })">{{
        actor.data.disabled ? t.enable : t.disable
      }}</UiButton>
    </template>
    <UiState v-slot="{ data }" :of="actor">
      <form class="card stack" @submit.prevent="update.run(draft)">
        <h2>{{ t.access }}</h2>
        <AccessFields
          v-model:roles="draft.roles"
          v-model:scopes="draft.scopes"
          :tenant="data.tenant"
        />
        <p>
          <UiButton type="submit" kind="primary" :busy="update.busy">{{ t.save }}</UiButton>
        </p>
      </form>
      <KeyTable v-if="may('system.keys.manage')" :actor-id="id" />
    </UiState>
  </UiPage>
</template>
