<script setup lang="ts">
import { defineMessages } from "@/lib/i18n";
import { useAction } from "@/lib/loading";
import { toast } from "@/lib/toasts";
import UiButton from "./UiButton.vue";

const { text } = defineProps<{ text: string }>();
const t = defineMessages({ copy: "Copy", copied: "Copied." }, { copy: "复制", copied: "已复制。" });
const hasClipboard = "clipboard" in navigator; // A page over plain HTTP has none.
const copy = useAction(async () => {
  await navigator.clipboard.writeText(text);
  toast(t.copied);
});
</script>

<template>
  <UiButton v-if="hasClipboard" icon="copy" :disabled="!text" @click="copy.run()">{{
    t.copy
  }}</UiButton>
</template>
