<script setup lang="ts">
import { computed } from "vue";
import { may } from "@/lib/actor";
import { useQuery } from "@/lib/query";
import { UiField, UiPage, UiTabs } from "@/ui";
import ActorTable from "./ActorTable.vue";
import { managesAllTenants, ownTenant } from "./directory";
import t from "./messages";
import RoleTable from "./RoleTable.vue";

const view = useQuery<"actors" | "roles">("view", may("system.actors.manage") ? "actors" : "roles");
const tenant = useQuery("tenant");
const tabs = computed(() => ({
  ...(may("system.actors.manage") && { actors: t.actors }),
  ...(may("system.roles.manage") && { roles: t.roles }),
}));
</script>

<template>
  <UiPage :title="t.title" :text="t.text">
    <UiTabs v-model="view" :label="t.title" :tabs />
    <component :is="view === 'roles' ? RoleTable : ActorTable" :tenant>
      <UiField v-if="managesAllTenants" :label="t.tenant">
        <input
          v-model.lazy.trim="tenant"
          size="14"
          :placeholder="view === 'roles' ? ownTenant : t.allTenants"
        />
      </UiField>
    </component>
  </UiPage>
</template>
