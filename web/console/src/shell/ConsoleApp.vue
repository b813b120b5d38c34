<script setup lang="ts">
import { ref, watch } from "vue";
import { signIn } from "@/lib/actor";
import { describe, hasCode, pageToken } from "@/lib/api";
import UiToasts from "@/ui/UiToasts.vue";
import { toast } from "@/lib/toasts";
import { link } from "./links";
import t from "./messages";
import SignedIn from "./SignedIn.vue";
import SignIn from "./SignIn.vue";

const linkFailed = ref(false);

watch(
  link,
  async (token) => {
    if (!token) return;
    await signIn(token).catch((error: unknown) => {
      linkFailed.value = hasCode(error, "UNAUTHENTICATED");
      if (!linkFailed.value) toast(describe(error), "bad");
      else if (pageToken.value) toast(t.badLink, "warn");
    });
    link.value = "";
  },
  { immediate: true },
);
watch(pageToken, () => (linkFailed.value = false));
</script>

<template>
  <template v-if="!link">
    <SignedIn v-if="pageToken" :key="pageToken" />
    <SignIn v-else :link-failed />
  </template>
  <UiToasts />
</template>
