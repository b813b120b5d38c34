<script setup lang="ts">
import WorkflowRun from "./WorkflowRun.vue";

defineProps<{ runId: string }>();
</script>

<template>
  <WorkflowRun :key="runId" :run-id />
</template>
