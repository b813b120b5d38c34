<script setup lang="ts">
import { ref, watch } from "vue";
import { signIn } from "@/lib/actor";
import { api, describe, hasCode, ownToken, pageToken } from "@/lib/api";
import UiToasts from "@/ui/UiToasts.vue";
import { toast } from "@/lib/toasts";
import { link } from "./links";
import t from "./messages";
import SignedIn from "./SignedIn.vue";
import SignIn from "./SignIn.vue";

const linkFailed = ref(false);

/** Any site can open a link of its own, and would then read what is typed into the console. */
async function follow(token: string): Promise<void> {
  if (pageToken.value) await api.get("/api/agent/authority").catch(() => {}); // It may have ended.
  if (!pageToken.value || window.confirm(t.replaceSignIn)) await signIn(token);
}

watch(
  link,
  async (token) => {
    if (!token) return;
    await follow(token).catch((error: unknown) => {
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
    <SignIn v-if="!pageToken" :link-failed />
    <SignedIn v-else-if="pageToken === ownToken" />
  </template>
  <UiToasts />
</template>
