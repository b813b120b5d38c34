<script setup lang="ts">
import { UiCopy, UiDialog } from "@/ui";
import t from "./messages";

defineProps<{ actorId: string; token: string }>();
</script>

<template>
  <UiDialog :title="t.tokenTitle(actorId)">
    <p class="notice tone-warn">{{ t.tokenText }}</p>
    <div class="row">
      <pre class="grow">{{ token }}</pre>
      <UiCopy :text="token" />
    </div>
  </UiDialog>
</template>

<style scoped>
pre {
  user-select: all;
}
</style>
