<script setup lang="ts">
import type { Schemas } from "@backstay/client";
import { computed } from "vue";
import { formatJson, formatNumber } from "@/lib/format";
import { useAction } from "@/lib/loading";
import { toast } from "@/lib/toasts";
import { saveArtifact } from "@/lib/uploads";
import { UiBadge, UiButton, UiIcon } from "@/ui";
import UiMarkdown, { linkTo } from "@/ui/UiMarkdown";
import t from "./messages";

const CALLS_SHOWN = 8;

const { message } = defineProps<{ message: Schemas["ChatMessage"]; live?: boolean }>();
defineEmits<{ fork: [] }>();

const data = computed(() => {
  const isText = Object.keys(message.data ?? {}).join() === "text";
  return message.data == null || isText ? "" : formatJson(message.data);
});
const sources = computed(() =>
  message.citations.toSorted((one, other) => +other.cited - +one.cited),
);
/** A file that the run's code wrote. A module's source can have no such address. */
const isFile = ({ id, url }: Schemas["Citation"]) => url === `/api/artifacts/${id}/content`;
const save = useAction(saveArtifact);
const canCopy = isSecureContext;
const copy = useAction(async () => {
  await navigator.clipboard.writeText(data.value || message.text);
  toast(t.copied);
});
</script>

<template>
  <article class="answer" :aria-label="t.assistant">
    <ul v-if="message.toolCalls.length" class="row plain">
      <li v-if="message.toolCalls.length > CALLS_SHOWN" class="small muted">
        {{ t.earlierCalls(formatNumber(message.toolCalls.length - CALLS_SHOWN)) }}
      </li>
      <li v-for="call in message.toolCalls.slice(-CALLS_SHOWN)" :key="call.toolCallId">
        <UiBadge :tone="call.errorCode ? 'bad' : call.finished ? 'neutral' : 'info'">
          <UiIcon :name="call.errorCode ? 'alert' : call.finished ? 'check' : 'tool'" :size="13" />
          {{ call.toolKey || t.unknownTool }} {{ call.errorCode }}
          <span v-if="!call.errorCode" class="visually-hidden">{{
            call.finished ? t.done : t.working
          }}</span>
        </UiBadge>
      </li>
    </ul>
    <pre v-if="data">{{ data }}</pre>
    <UiMarkdown v-else-if="message.text" :text="message.text" />
    <span v-if="message.status === 'running'" class="working" role="img" :aria-label="t.working" />
    <p v-if="message.status === 'cancelled'" class="small muted">{{ t.stopped }}</p>
    <p v-else-if="message.error" class="notice tone-bad">
      {{ message.error.message }} <code>{{ message.error.code }}</code>
    </p>
    <p v-if="message.restsOnForgotten" class="small muted">{{ t.forgotten }}</p>
    <ul v-if="sources.length" class="row plain small" :aria-label="t.sources">
      <li v-for="(source, place) in sources" :key="place">
        <UiButton
          v-if="isFile(source)"
          small
          icon="download"
          class="file"
          @click="save.run(source.id)"
          ><span class="clip">{{ source.title }}</span></UiButton
        >
        <p v-else class="source" :class="{ muted: !source.cited }">
          <code>[{{ source.id }}]</code>
          <component :is="linkTo(source.url) ? 'a' : 'span'" v-bind="linkTo(source.url)">{{
            source.title
          }}</component>
          <span v-if="source.locator" class="muted">{{ source.locator }}</span>
        </p>
      </li>
    </ul>
    <div v-if="!live" class="actions">
      <UiButton v-if="canCopy" kind="quiet" small icon="copy" :label="t.copy" @click="copy.run" />
      <UiButton kind="quiet" small icon="fork" :label="t.fork" @click="$emit('fork')" />
      <UiButton kind="quiet" small icon="runs" :label="t.run" :to="`/runs/${message.runId}`" />
    </div>
  </article>
</template>

<style scoped>
.answer {
  display: flex;
  flex-direction: column;
  gap: 0.6rem;
}
.working {
  width: 0.7rem;
  height: 0.7rem;
  margin-block: 0.4rem;
  border-radius: 50%;
  background: var(--flag);
  animation: pulse 1s infinite;
}
.source {
  display: flex;
  flex-wrap: wrap;
  align-items: baseline;
  gap: 0 0.4rem;
  padding: 0.25rem 0.6rem;
  border: 1px solid var(--line);
  border-radius: var(--radius);
  background: var(--surface);
  overflow-wrap: anywhere;
}
.file {
  max-width: 18rem;
}
.actions {
  display: flex;
  margin: -0.25rem -0.4rem;
}
</style>
