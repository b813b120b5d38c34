<script setup lang="ts">
import type { Schemas } from "@backstay/client";
import { authority, may } from "@/lib/actor";
import { api } from "@/lib/api";
import { confirm } from "@/lib/confirm";
import { useAction } from "@/lib/loading";
import { UiButton } from "@/ui";
import t from "./messages";

const { run } = defineProps<{ run: Schemas["Run"] }>();
const emit = defineEmits<{ cancelled: [] }>();
const cancel = useAction(async () => {
  if (!(await confirm({ title: t.cancelTitle, text: t.cancelText, action: t.cancel }))) return;
  await api.run(run.runId).cancel();
  emit("cancelled");
});
</script>

<template>
  <UiButton
    v-if="!run.endedAt && (run.actorId === authority?.actor?.id || may('system.runs.cancel'))"
    kind="danger"
    icon="stop"
    :busy="cancel.busy"
    @click="cancel.run"
    >{{ t.cancel }}</UiButton
  >
</template>
