<script setup lang="ts">
import { ref } from "vue";
import { useRouter } from "vue-router";
import { authority } from "@/lib/actor";
import { api } from "@/lib/api";
import { useAction, usePaged } from "@/lib/loading";
import { useQuery } from "@/lib/query";
import { withUpload } from "@/lib/uploads";
import RunTable from "@/pages/runs/RunTable.vue";
import { UiEmpty, UiField, UiFileButton, UiPage, UiState } from "@/ui";
import t from "./messages";

const router = useRouter();
const operation = useQuery("operation", "document.parse.layout");
const [pages, searchable, sensitive, dragging] = [ref(""), ref(false), ref(false), ref(false)];

const read = useAction(async (file: File) => {
  const options = {
    pages: pages.value.replaceAll(" ", "") || undefined,
    sensitive: sensitive.value,
    results: ["text", "markdown", "csv", "boxes", "previews", ...(searchable.value ? ["pdf"] : [])],
  };
  const { artifactId, answer: run } = await withUpload(file, (artifactId) =>
    api.start(operation.value, { source: { artifactId }, ...options }),
  );
  await router.push({ path: `/documents/${run.runId}`, query: { source: artifactId } });
});

function dropped({ dataTransfer }: DragEvent) {
  dragging.value = false;
  if (dataTransfer?.files[0]) void read.run(dataTransfer.files[0]);
}

const earlier = usePaged(async (cursor, signal) => {
  const query = {
    operationKey: operation.value,
    actorId: authority.value?.actor?.id,
    cursor,
    limit: 10,
  };
  const page = await api.get("/api/agent/runs", { query, signal });
  return { items: page.runs, nextCursor: page.nextCursor };
}, operation);
</script>

<template>
  <UiPage :title="t.title" :text="t.text">
    <div class="row fields">
      <UiField :label="t.operation">
        <select v-model="operation">
          <option v-for="(words, key) in t.operations" :key :value="key">{{ words }}</option>
        </select>
      </UiField>
      <UiField :label="t.pages"
        ><input v-model.trim="pages" size="12" :placeholder="t.allPages"
      /></UiField>
      <label class="row option"
        ><input v-model="searchable" type="checkbox" />{{ t.searchable }}</label
      >
      <label class="row option"
        ><input v-model="sensitive" type="checkbox" />{{ t.sensitive }}</label
      >
    </div>
    <div
      class="drop"
      :class="{ dragging }"
      @dragover.prevent="dragging = true"
      @dragleave="dragging = false"
      @drop.prevent="dropped"
    >
      <UiEmpty icon="document" :title="t.drop" :text="t.formats">
        <UiFileButton
          kind="primary"
          accept=".pdf,.png,.jpg,.jpeg,.tif,.tiff"
          :busy="read.busy"
          @choose="read.run"
          >{{ t.choose }}</UiFileButton
        >
      </UiEmpty>
    </div>
    <h2>{{ t.earlier }}</h2>
    <UiState :of="earlier">
      <template #default="{ data }"><RunTable :runs="data" under="/documents" /></template>
      <template #empty
        ><p class="muted">{{ t.noneEarlier }}</p></template
      >
    </UiState>
  </UiPage>
</template>

<style scoped>
.option {
  min-height: 2.375rem;
}
.drop {
  border: 1px dashed var(--line-strong);
  border-radius: var(--radius-large);
  background: var(--surface);
}
.dragging {
  border-color: var(--info);
  background: var(--info-soft);
}
</style>
