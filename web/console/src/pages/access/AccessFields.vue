<script setup lang="ts">
/** Roles are ticked by someone who may list them, and else typed. */
import { computed, type Ref } from "vue";
import { may } from "@/lib/actor";
import { hasCode } from "@/lib/api";
import { useLoad } from "@/lib/loading";
import { UiField } from "@/ui";
import { listIn, ownTenant, readRoles } from "./directory";
import t from "./messages";

const { tenant } = defineProps<{ tenant: string }>();
const roles = defineModel<string[]>("roles", { required: true });
const scopes = defineModel<string[]>("scopes", { required: true });

const known = useLoad(
  async (signal) => {
    if (!may("system.roles.manage")) return undefined;
    return readRoles(tenant || ownTenant.value, signal).catch(async (error: unknown) => {
      if (!hasCode(error, "NOT_FOUND")) throw error;
      // A tenant that its first actor will make has just the project's roles.
      return (await readRoles(ownTenant.value, signal)).filter((role) => !role.tenant);
    });
  },
  () => tenant,
);
const choices = computed(
  () => new Set([...(known.data ?? []).map((role) => role.name), ...roles.value]),
);

const typed = (list: Ref<string[]>) =>
  computed({ get: () => list.value.join(", "), set: (text) => (list.value = listIn(text)) });
const [typedRoles, typedScopes] = [typed(roles), typed(scopes)];
</script>

<template>
  <fieldset v-if="known.data || known.loading" class="row" :aria-busy="known.loading">
    <legend class="small">{{ t.roles }}</legend>
    <label v-for="name in choices" :key="name" class="row"
      ><input v-model="roles" type="checkbox" :value="name" />{{ name }}</label
    >
  </fieldset>
  <UiField v-else :label="t.roles" :hint="t.rolesHint"><input v-model.lazy="typedRoles" /></UiField>
  <UiField :label="t.scopes" :hint="t.scopesHint"><input v-model.lazy="typedScopes" /></UiField>
</template>

<style scoped>
fieldset.row {
  gap: 0.4rem 1.1rem;
  margin: 0;
  padding: 0;
  border: 0;
}
legend {
  padding: 0 0 0.25rem;
  font-weight: 600;
}
label.row {
  gap: 0.25rem;
}
</style>
