<script setup lang="ts">
import type { Schemas } from "@backstay/client";
import { UiBadge } from "@/ui";
import t from "./messages";

defineProps<{ members: Schemas["TeamMember"][] }>();
</script>

<template>
  <ul class="plain members" :aria-label="t.members">
    <li v-for="member in members" :key="member.name" class="card">
      <p class="row">
        <strong class="grow text">{{ member.name }}</strong>
        <UiBadge :tone="member.engine === 'direct' ? 'neutral' : 'info'">{{
          member.engine
        }}</UiBadge>
      </p>
      <p class="mono muted text">{{ member.operationKey }}</p>
      <p class="small text">{{ member.description }}</p>
    </li>
  </ul>
</template>

<style scoped>
.members {
  display: grid;
  grid-template-columns: repeat(auto-fill, minmax(min(13rem, 45%), 1fr));
  gap: 0.75rem;
}
li.card {
  padding: 0.75rem 1rem;
}
</style>
