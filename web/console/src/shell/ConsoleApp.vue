<script setup lang="ts">
import { ref, watch } from "vue";
import { signIn } from "@/lib/actor";
import { pageToken } from "@/lib/api";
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
    linkFailed.value = await signIn(token).then(
      () => false,
      () => true,
    );
    if (linkFailed.value && pageToken.value) toast(t.badLink, "warn");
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
