<script setup lang="ts">
import { formatNumber, formatTime } from "@/lib/format";
import { wordFor } from "@/lib/i18n";
import { formatBytes } from "@/lib/quantities";
import { UiDialog } from "@/ui";
import type { Document } from "./bases";
import t from "./messages";

defineProps<{ document: Document }>();
</script>

<template>
  <UiDialog :title="document.name" wide>
    <p v-if="document.error" class="notice tone-bad">{{ document.error.message }}</p>
    <p v-if="document.pagesWithoutText" class="notice tone-warn">
      {{ t.withoutText(document.pagesWithoutText) }}
    </p>
    <dl class="facts">
      <div>
        <dt>{{ t.status }}</dt>
        <dd>{{ wordFor(t.statuses, document.status) }}</dd>
      </div>
      <div>
        <dt>{{ t.version }}</dt>
        <dd>{{ document.version }}</dd>
      </div>
      <div>
        <dt>{{ t.served }}</dt>
        <dd>{{ formatNumber(document.servedVersion) }}</dd>
      </div>
      <div>
        <dt>{{ t.passages }}</dt>
        <dd>{{ formatNumber(document.passages) }}</dd>
      </div>
      <div v-if="document.pages">
        <dt>{{ t.pages }}</dt>
        <dd>{{ formatNumber(document.pages) }}</dd>
      </div>
      <div>
        <dt>{{ t.size }}</dt>
        <dd>{{ formatBytes(document.sizeBytes) }}</dd>
      </div>
      <div>
        <dt>{{ t.addedBy }}</dt>
        <dd>{{ document.actorId }}</dd>
      </div>
      <div>
        <dt>{{ t.updated }}</dt>
        <dd>{{ formatTime(document.updatedAt) }}</dd>
      </div>
      <div v-if="document.url">
        <dt>{{ t.address }}</dt>
        <dd>{{ document.url }}</dd>
      </div>
    </dl>
    <p class="row small muted">
      SHA-256<code class="text">{{ document.sha256 }}</code>
    </p>
    <slot />
  </UiDialog>
</template>
