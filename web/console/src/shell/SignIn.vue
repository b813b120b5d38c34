<script setup lang="ts">
import { ref } from "vue";
import { signIn } from "@/lib/actor";
import { hasCode } from "@/lib/api";
import { useAction } from "@/lib/loading";
import { UiButton, UiField } from "@/ui";
import BrandName from "./BrandName.vue";
import t from "./messages";
import PreferenceFields from "./PreferenceFields.vue";

defineProps<{ linkFailed: boolean }>();
const token = ref("");
const refused = ref(false);

const submit = useAction(async () => {
  refused.value = /[^ -~]/.test(token.value); // No header could carry it.
  if (refused.value) return;
  await signIn(token.value).catch((error: unknown) => {
    if (!hasCode(error, "UNAUTHENTICATED")) throw error;
    refused.value = true;
  });
});
</script>

<template>
  <main>
    <div class="sea">
      <BrandName />
      <svg viewBox="0 0 400 400" aria-hidden="true">
        <path class="sail" d="M232 40c50 80 100 170 128 270H232z" />
        <path class="sail faint" d="M216 70c-14 90-50 170-104 240h104z" />
        <path class="stay" d="M224 24 40 324" />
        <path class="rig" d="M224 24v300M30 324h345l-36 34H62zM0 380h130m40 0h150m30 0h50" />
      </svg>
      <p>{{ t.motto }}</p>
    </div>
    <form class="stack" @submit.prevent="submit.run">
      <h1>{{ t.signIn }}</h1>
      <p v-if="linkFailed" class="notice tone-warn" role="alert">{{ t.badLink }}</p>
      <UiField :label="t.token" :hint="t.tokenHint" :error="refused ? t.badToken : undefined">
        <input v-model.trim="token" type="password" autocomplete="off" required autofocus />
      </UiField>
      <UiButton kind="primary" type="submit" :busy="submit.busy">{{ t.signIn }}</UiButton>
      <div class="stack tight">
        <p class="small muted">{{ t.orLink }}</p>
        <pre>backstay console</pre>
      </div>
      <PreferenceFields />
    </form>
  </main>
</template>

<style scoped>
main {
  display: grid;
  grid-template-columns: 5fr 6fr;
  min-height: 100dvh;
}
.sea {
  display: flex;
  flex-direction: column;
  justify-content: space-between;
  padding: 2.5rem;
  background: var(--hull);
  color: var(--on-hull);
}
.sea p {
  font: 400 1.9rem / 1.2 var(--display);
}
svg {
  align-self: center;
  width: min(100%, 52vh);
  fill: none;
  stroke-linecap: round;
  stroke-linejoin: round;
}
.sail {
  fill: var(--on-hull);
}
.faint {
  fill: var(--hull-raised);
}
.stay {
  stroke: var(--flag);
  stroke-width: 3;
}
.rig {
  stroke: var(--on-hull-muted);
  stroke-width: 2;
}
form {
  place-self: center;
  width: min(25rem, 100%);
  padding: 1.5rem;
}
@media (width < 48rem) {
  main {
    grid-template: auto 1fr / 1fr;
  }
  .sea {
    padding: 1rem 1.5rem;
  }
  svg,
  .sea p {
    display: none;
  }
}
</style>
