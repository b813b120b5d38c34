<script setup lang="ts">
import { computed, ref } from "vue";
import { useRouter } from "vue-router";
import { api } from "@/lib/api";
import { confirm } from "@/lib/confirm";
import { useAction, useLoad } from "@/lib/loading";
import { useQuery } from "@/lib/query";
import { deleteArtifact, saveArtifact } from "@/lib/uploads";
import { UiButton, UiMeter, UiPage, UiState } from "@/ui";
import t from "./messages";
import PageViewer from "./PageViewer.vue";
import { type Output, pagesOf } from "./results";

const { runId } = defineProps<{ runId: string }>();
const router = useRouter();
const uploaded = useQuery("source");
const progress = ref({ done: 0, total: 0 });
const run = () => api.run<Output>(runId, "document.");

const result = useLoad(
  async (signal) => {
    for await (const event of run().watch({ signal })) {
      if (event.type === "run.progress")
        progress.value = { done: event.done, total: event.total ?? 0 };
    }
    const output = await run().result({ signal });
    return { output, pages: await pagesOf(output, signal) };
  },
  () => runId,
);

// A run that failed has no output to name its file.
const source = computed(() => result.data?.output.source?.artifactId ?? uploaded.value);

const cancel = useAction(() => run().cancel());
const download = useAction(saveArtifact);
const remove = useAction(async () => {
  if (!(await confirm({ title: t.deleteTitle, text: t.deleteText, action: t.delete }))) return;
  await deleteArtifact(source.value);
  await router.push("/documents");
});
</script>

<template>
  <UiPage :title="t.result" :back="{ to: '/documents', label: t.title }">
    <template #actions>
      <UiButton v-if="result.loading" :busy="cancel.busy" @click="cancel.run">{{
        t.cancel
      }}</UiButton>
      <UiButton v-else-if="source" icon="trash" @click="remove.run">{{ t.delete }}</UiButton>
    </template>
    <div v-if="result.loading" class="card stack tight" role="status" aria-busy="true">
      <p>
        {{ t.reading }}
        <span v-if="progress.total" class="muted">{{
          t.progress(progress.done, progress.total)
        }}</span>
      </p>
      <UiMeter :share="progress.done / progress.total" />
    </div>
    <UiState v-else v-slot="{ data: { output, pages } }" :of="result">
      <div class="row">
        <template v-for="(words, name) in t.downloads" :key="name">
          <UiButton
            v-if="output.results[name]"
            small
            icon="download"
            @click="download.run(output.results[name].artifactId)"
            >{{ words }}</UiButton
          >
        </template>
      </div>
      <PageViewer v-if="pages.length" :pages :count="output.pages" />
      <p v-else class="card text">{{ output.text }}</p>
    </UiState>
  </UiPage>
</template>
