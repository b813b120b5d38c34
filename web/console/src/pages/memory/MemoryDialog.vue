<script setup lang="ts">
import { api } from "@/lib/api";
import { formatTime, shortId } from "@/lib/format";
import { wordFor } from "@/lib/i18n";
import { useLoad } from "@/lib/loading";
import { UiDialog, UiState } from "@/ui";
import t from "./messages";

const { memoryId } = defineProps<{ memoryId: string }>();
const memory = useLoad((signal) =>
  api.get("/api/agent/memories/{memoryId}", { path: { memoryId }, signal }),
);
</script>

<template>
  <UiDialog :title="t.title" wide>
    <UiState v-slot="{ data }" :of="memory">
      <p class="text notice tone-neutral whole">{{ data.text }}</p>
      <dl class="facts">
        <div>
          <dt>{{ t.kind }}</dt>
          <dd>{{ wordFor(t.kinds, data.kind) }}</dd>
        </div>
        <div>
          <dt>{{ t.scope }}</dt>
          <dd>{{ wordFor(t.scopes, data.scope) }}</dd>
        </div>
        <div>
          <dt>{{ t.created }}</dt>
          <dd>{{ formatTime(data.createdAt) }}</dd>
        </div>
        <div>
          <dt>{{ t.expires }}</dt>
          <dd>{{ data.expiresAt ? formatTime(data.expiresAt) : t.never }}</dd>
        </div>
        <div v-if="data.caseId">
          <dt>{{ t.case }}</dt>
          <dd>{{ data.caseId }}</dd>
        </div>
        <div v-if="data.module">
          <dt>{{ t.module }}</dt>
          <dd>{{ data.module }}</dd>
        </div>
        <div v-if="data.runId">
          <dt>{{ t.run }}</dt>
          <dd>
            <RouterLink class="mono" :to="`/runs/${data.runId}`">{{
              shortId(data.runId)
            }}</RouterLink>
          </dd>
        </div>
      </dl>
      <section v-if="data.sources.length" class="stack tight">
        <h3>{{ t.sources }}</h3>
        <p v-for="{ kind, id } in data.sources" :key="kind + id" class="text">
          {{ kind }} <code class="muted">{{ id }}</code>
        </p>
      </section>
    </UiState>
  </UiDialog>
</template>

<style scoped>
.whole {
  color: inherit;
}
</style>
