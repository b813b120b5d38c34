<script setup lang="ts">
import { ref, useTemplateRef } from "vue";
import { wordFor } from "@/lib/i18n";
import { remembered } from "@/lib/preferences";
import { UiButton, UiCopy, UiField, UiMeter, UiPage } from "@/ui";
import { useDictation } from "./dictation";
import t from "./messages";

const spoken = remembered<string>("spoken-language", "");
const [purpose, vocabulary] = [ref(""), ref("")];
const { now, start, stop, edited, compose, clear } = useDictation(useTemplateRef("box"));

function toggle() {
  if (now.state === "listening") return stop();
  const terms = vocabulary.value.split(/[,，、]/).map((term) => term.trim());
  void start({
    language: spoken.value || undefined,
    purpose: purpose.value || undefined,
    vocabulary: terms.filter(Boolean),
  });
}
</script>

<template>
  <UiPage :title="t.title" :text="t.text">
    <fieldset class="options" :disabled="now.state !== 'idle'">
      <UiField :label="t.language">
        <select v-model="spoken">
          <option value="">{{ t.detect }}</option>
          <option value="en" lang="en">English</option>
          <option value="zh" lang="zh">中文</option>
        </select>
      </UiField>
      <UiField :label="t.purpose"
        ><input v-model.trim="purpose" :placeholder="t.purposeExample"
      /></UiField>
      <UiField :label="t.vocabulary"
        ><input v-model="vocabulary" :placeholder="t.vocabularyExample"
      /></UiField>
    </fieldset>
    <p v-if="now.error" class="notice tone-bad" role="alert">{{ now.error }}</p>
    <section class="card stack">
      <div class="row">
        <UiButton
          :kind="now.state === 'listening' ? 'danger' : 'primary'"
          :icon="now.state === 'listening' ? 'stop' : 'microphone'"
          :busy="now.state === 'starting' || now.state === 'finishing'"
          @click="toggle"
          >{{ now.state === "listening" ? t.stop : t.start }}</UiButton
        >
        <span class="small muted" role="status">{{ t.states[now.state] }}</span>
        <UiMeter v-if="now.state === 'listening'" :share="Math.sqrt(now.level)" tone="good" />
      </div>
      <!-- The service reads no edit after `finish`. -->
      <textarea
        ref="box"
        rows="12"
        :aria-label="t.box"
        :placeholder="t.placeholder"
        :readonly="now.state === 'finishing'"
        @input="edited"
        @compositionstart="compose(true)"
        @compositionend="compose(false)"
      />
      <p class="muted text partial">{{ now.partial }}</p>
      <div class="row">
        <UiCopy :text="now.text" /><UiButton
          kind="quiet"
          :disabled="!now.text || now.state !== 'idle'"
          @click="clear"
          >{{ t.clear }}</UiButton
        >
      </div>
    </section>
    <p v-for="code in now.warnings" :key="code" class="notice tone-warn small" role="status">
      {{ wordFor(t.warnings, code) }}
    </p>
    <details v-if="now.heard.length">
      <summary class="muted">{{ t.heard }}</summary>
      <p class="text">{{ now.heard.join("\n") }}</p>
    </details>
  </UiPage>
</template>

<style scoped>
.options {
  display: flex;
  flex-wrap: wrap;
  gap: 0.75rem;
  min-width: 0;
  margin: 0;
  padding: 0;
  border: 0;
}
.options > * {
  flex: 1 1 9.5rem;
}
textarea {
  min-height: 16rem;
  field-sizing: content;
  font-size: 1.0625rem;
  line-height: 1.6;
}
.partial {
  min-height: 1lh;
  margin-block: -0.5rem;
  font-style: italic;
}
</style>
