<script setup lang="ts">
import { computed, ref } from "vue";
import { api, describe } from "@/lib/api";
import { confirm } from "@/lib/confirm";
import { formatNumber, formatTime } from "@/lib/format";
import { wordFor } from "@/lib/i18n";
import { useAction, useLoad, usePaged, usePolling } from "@/lib/loading";
import { formatBytes } from "@/lib/quantities";
import { toast } from "@/lib/toasts";
import { UiBadge, UiButton, UiEmpty, UiFileButton, UiPage, UiSearch, UiState, UiTable } from "@/ui";
import { addFile, DOCUMENT, type Document, DOCUMENTS, isSettled, readBases } from "./bases";
import DocumentDialog from "./DocumentDialog.vue";
import FoundPassages from "./FoundPassages.vue";
import t from "./messages";

const { base } = defineProps<{ base: string }>();
const query = ref("");
const inspectedId = ref<string>();

const bases = useLoad(readBases);
const about = computed(() => bases.data?.find(({ key }) => key === base));
const documents = usePaged(
  async (cursor, signal) => {
    const page = await api.get(DOCUMENTS, {
      path: { knowledgeBase: base },
      query: { cursor },
      signal,
    });
    return { items: page.documents, nextCursor: page.nextCursor };
  },
  () => base,
);
usePolling(documents, 1, () => documents.data?.every(isSettled) === false);
const inspected = computed(() =>
  documents.data?.find((each) => each.documentId === inspectedId.value),
);

const upload = useAction(async (files: File[], documentId?: string) => {
  for (const file of files) {
    await addFile(file, base, documentId).catch((error: unknown) =>
      toast(`${file.name}: ${describe(error)}`, "bad"),
    );
    await documents.reload();
  }
});

const remove = useAction(async ({ name, documentId }: Document) => {
  if (!(await confirm({ title: t.deleteTitle, text: t.deleteText(name), action: t.delete })))
    return;
  await api.delete(DOCUMENT, { path: { knowledgeBase: base, documentId } });
  toast(t.deleted);
  await documents.reload();
});
</script>

<template>
  <UiPage :title="base" :text="about?.description" :back="{ to: '/knowledge', label: t.title }">
    <template #actions>
      <UiFileButton
        v-if="about?.mayManage"
        kind="primary"
        multiple
        :busy="upload.busy"
        @choose="(...files) => upload.run(files)"
        >{{ t.upload }}</UiFileButton
      >
    </template>
    <UiSearch v-if="about?.maySearch" v-model="query" :label="t.search" />
    <FoundPassages v-if="query" :base :query />
    <UiState v-else :of="documents">
      <template #default="{ data }">
        <UiTable
          :label="t.documents"
          :columns="[
            t.name,
            t.status,
            { label: t.passages, class: 'number wide' },
            { label: t.size, class: 'number wide' },
            { label: t.updated, class: 'wide' },
            { label: t.details, hidden: true },
          ]"
        >
          <tr v-for="document in data" :key="document.documentId">
            <td class="text">{{ document.name }}</td>
            <td>
              <UiBadge :tone="document.error ? 'bad' : isSettled(document) ? 'good' : 'info'">{{
                wordFor(t.statuses, document.status)
              }}</UiBadge>
            </td>
            <td class="number wide">
              <template v-if="document.status === 'indexing'"
                >{{ formatNumber(document.passagesIndexed) }} / </template
              >{{ formatNumber(document.passages) }}
            </td>
            <td class="number wide">{{ formatBytes(document.sizeBytes) }}</td>
            <td class="wide muted">{{ formatTime(document.updatedAt) }}</td>
            <td class="number">
              <UiButton small kind="quiet" @click="inspectedId = document.documentId">{{
                t.details
              }}</UiButton>
              <UiButton
                v-if="about?.mayManage"
                small
                kind="quiet"
                icon="trash"
                :label="t.delete"
                @click="remove.run(document)"
              />
            </td>
          </tr>
        </UiTable>
      </template>
      <template #empty
        ><UiEmpty icon="document" :title="t.none" :text="about?.mayManage ? t.noneText : undefined"
      /></template>
    </UiState>

    <DocumentDialog v-if="inspected" :document="inspected" @close="inspectedId = undefined">
      <p v-if="about?.mayManage">
        <UiFileButton :busy="upload.busy" @choose="(file) => upload.run([file], inspectedId)">{{
          t.replace
        }}</UiFileButton>
      </p>
    </DocumentDialog>
  </UiPage>
</template>
