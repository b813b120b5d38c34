<script setup lang="ts">
import { learnActor } from "@/lib/actor";
import { useLoad } from "@/lib/loading";
import { UiState } from "@/ui";
import AppShell from "./AppShell.vue";

const learnt = useLoad(() => learnActor().then(() => true));
</script>

<template>
  <AppShell v-if="learnt.data" />
  <main v-else><UiState :of="learnt" /></main>
</template>

<style scoped>
main {
  max-width: 30rem;
  margin: 25vh auto 0;
  padding: 1rem;
}
</style>
