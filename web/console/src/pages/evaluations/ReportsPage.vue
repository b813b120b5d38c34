<script setup lang="ts">
import type { Schemas } from "@backstay/client";
import { ref } from "vue";
import { api } from "@/lib/api";
import { confirm } from "@/lib/confirm";
import { useAction, usePaged } from "@/lib/loading";
import { toast } from "@/lib/toasts";
import { deleteArtifact } from "@/lib/uploads";
import { UiButton, UiEmpty, UiFileButton, UiPage, UiState, UiTable } from "@/ui";
import t from "./messages";
import ReportCells from "./ReportCells.vue";
import { MEDIA_TYPE, storeReport } from "./reports";

const chosen = ref<string[]>([]);

// An artifact's type is sealed, so the server cannot filter by it.
const reports = usePaged(async (cursor, signal) => {
  const items: Schemas["Artifact"][] = [];
  for await (const page of api.pages("/api/artifacts", { query: { cursor, limit: 50 }, signal })) {
    items.push(...page.artifacts.filter(({ mediaType }) => mediaType === MEDIA_TYPE));
    if (items.length >= 10) return { items, nextCursor: page.nextCursor };
  }
  return { items };
});

const add = useAction(async (file: File) => {
  await storeReport(file);
  toast(t.added);
  await reports.reload();
});

const remove = useAction(async (artifactId: string) => {
  if (!(await confirm({ title: t.deleteTitle, text: t.deleteText, action: t.delete }))) return;
  await deleteArtifact(artifactId);
  chosen.value = chosen.value.filter((id) => id !== artifactId);
  await reports.reload();
});
</script>

<template>
  <UiPage :title="t.title" :text="t.text">
    <template #actions>
      <UiFileButton accept=".json" :busy="add.busy" @choose="add.run">{{ t.add }}</UiFileButton>
      <UiButton
        kind="primary"
        :disabled="chosen.length < 2"
        @click="$router.push(`/evaluations/${chosen.join()}`)"
        >{{ t.compare }}</UiButton
      >
    </template>
    <UiState :of="reports">
      <template #default="{ data }">
        <UiTable
          :label="t.title"
          :columns="[
            { label: t.choose, hidden: true },
            t.operations,
            t.verdict,
            { label: t.passed, class: 'wide' },
            { label: t.started, class: 'wide' },
            { label: t.delete, hidden: true },
          ]"
        >
          <tr v-for="{ artifactId, fileName } in data" :key="artifactId">
            <td class="choice">
              <input
                v-model="chosen"
                type="checkbox"
                :value="artifactId"
                :aria-label="`${t.choose} ${fileName}`"
              />
            </td>
            <ReportCells :artifact-id />
            <td class="number">
              <UiButton
                small
                kind="quiet"
                icon="trash"
                :label="t.delete"
                @click="remove.run(artifactId)"
              />
            </td>
          </tr>
        </UiTable>
      </template>
      <template #empty>
        <UiEmpty icon="flask" :title="t.none" :text="t.noneText">
          <pre>backstay eval cases.jsonl shop.chat --scorer contains</pre>
        </UiEmpty>
      </template>
    </UiState>
  </UiPage>
</template>

<style scoped>
.choice {
  width: 1px;
}
input {
  display: block;
  width: 1.1rem;
  height: 1.1rem;
}
</style>
