<script setup lang="ts">
import { newKey, type Schemas } from "@backstay/client";
import { computed, onMounted, useTemplateRef, watch } from "vue";
import { operations } from "@/lib/actor";
import { api } from "@/lib/api";
import { kept } from "@/lib/kept";
import { useAction } from "@/lib/loading";
import { deleteArtifact } from "@/lib/uploads";
import { UiButton } from "@/ui";
import { enclose, IMAGE_TYPES, MOST_BYTES, readFile, type TextFile } from "./attachments";
import t from "./messages";
import type { Draft } from "./sending";

const props = defineProps<{
  sessionId?: string;
  /** While there is one, a message steers it. */
  runId?: string;
  deliver: (draft: Draft) => Promise<void>;
}>();
const operationKey = defineModel<string>("operation", { required: true });

const agents = computed(() =>
  operations.value
    .filter((each) => each.takesMessage)
    .sort((one, other) => +other.streamsAnswer - +one.streamsAnswer),
);
const agent = computed(
  () => agents.value.find((each) => each.operationKey === operationKey.value) ?? agents.value[0],
);
const box = useTemplateRef("box");
const picker = useTemplateRef("picker");

const chat = props.sessionId ?? "";
const text = kept(`draft.${chat}`, "");
const images = kept<Schemas["Artifact"][]>(`images.${chat}`, []);
const files = kept<TextFile[]>(`files.${chat}`, []);
const key = kept(`key.${chat}`, "");
watch([text, images, files], () => (key.value = ""), { flush: "sync" });

const attach = useAction(async (given?: FileList | null) => {
  const most = agent.value?.maxImages ?? 0;
  const chosen = [...(given ?? [])];
  if (picker.value) picker.value.value = "";
  for (const file of chosen) {
    if (most && IMAGE_TYPES.includes(file.type)) {
      if (images.value.length >= most) throw new Error(t.tooMany(most));
      const made = await api.upload(file, { attachment: true });
      images.value = [...images.value, made];
    } else {
      const read = await readFile(file);
      const all = [...files.value, read];
      if (new Blob(all.map((each) => each.text)).size > MOST_BYTES)
        throw new Error(t.tooLong(file.name));
      files.value = all;
    }
  }
});

const removeImage = useAction(async (image: Schemas["Artifact"]) => {
  images.value = images.value.filter((each) => each !== image);
  await deleteArtifact(image.artifactId);
});

// Images wait for a turn of their own, since steering takes only text.
const send = useAction(async () => {
  const [typed, enclosed] = [text.value, files.value];
  if (!typed.trim() || !agent.value || attach.busy) return;
  const sent = props.runId ? [] : images.value;
  await props.deliver({
    operationKey: agent.value.operationKey,
    message: enclose(typed.trim(), enclosed),
    images: sent.map(({ artifactId }) => ({ artifactId })),
    idempotencyKey: `${(key.value ||= newKey())}-${agent.value.operationKey}`,
  });
  text.value = text.value.replace(typed, "");
  images.value = images.value.filter((each) => !sent.includes(each));
  files.value = files.value.filter((each) => !enclosed.includes(each));
  key.value = "";
});

/** Text copied from a spreadsheet comes with a picture of itself. */
function pasted({ clipboardData }: ClipboardEvent) {
  if (!clipboardData?.getData("text/plain")) void attach.run(clipboardData?.files);
}

const stop = useAction((runId: string) => api.run(runId).cancel());

function sendOnEnter(event: KeyboardEvent) {
  // An input method's Enter picks a word. Safari tells of that only by this key code.
  if (event.isComposing || event.keyCode === 229) return;
  event.preventDefault();
  void send.run();
}

onMounted(() => matchMedia("(pointer: fine)").matches && box.value?.focus());
</script>

<template>
  <form
    class="composer"
    @submit.prevent="send.run"
    @dragover.prevent
    @drop.prevent="attach.run($event.dataTransfer?.files)"
  >
    <ul v-if="images.length || files.length" class="row plain">
      <li v-for="image in images" :key="image.artifactId" class="row small file">
        <span class="clip grow">{{ image.fileName }}</span>
        <UiButton
          kind="quiet"
          small
          icon="close"
          :label="t.remove(image.fileName ?? '')"
          :disabled="send.busy"
          @click="removeImage.run(image)"
        />
      </li>
      <li v-for="(file, place) in files" :key="place" class="row small file">
        <span class="clip grow">{{ file.name }}</span>
        <UiButton
          kind="quiet"
          small
          icon="close"
          :label="t.remove(file.name)"
          @click="files = files.toSpliced(place, 1)"
        />
      </li>
    </ul>
    <textarea
      ref="box"
      v-model="text"
      rows="2"
      :aria-label="t.message"
      :placeholder="runId ? t.writeToSteer : t.write"
      @keydown.enter.exact="sendOnEnter"
      @paste="pasted"
    />
    <div class="tools">
      <select
        class="small"
        :value="agent?.operationKey"
        :aria-label="t.agent"
        :title="agent?.description"
        :disabled="Boolean(runId)"
        @change="operationKey = ($event.target as HTMLSelectElement).value"
      >
        <option v-for="each in agents" :key="each.operationKey">{{ each.operationKey }}</option>
      </select>
      <input ref="picker" hidden type="file" multiple @change="attach.run(picker?.files)" />
      <UiButton
        kind="quiet"
        icon="attach"
        :label="t.attach"
        :busy="attach.busy"
        @click="picker?.click()"
      />
      <span class="grow" />
      <UiButton v-if="runId" icon="stop" :busy="stop.busy" @click="stop.run(runId)">{{
        t.stop
      }}</UiButton>
      <UiButton
        kind="primary"
        type="submit"
        icon="send"
        :label="runId ? t.steer : t.send"
        :busy="send.busy"
        :disabled="!text.trim() || attach.busy"
      />
    </div>
  </form>
</template>

<style scoped>
.composer {
  padding: 0.5rem;
  border: 1px solid var(--line);
  border-radius: var(--radius-large);
  background: var(--surface);
  box-shadow: var(--shadow);
}
.composer:has(textarea:focus) {
  border-color: var(--accent);
}
textarea {
  display: block;
  width: 100%;
  max-height: 35dvh;
  border: 0;
  outline: none;
  resize: none;
  field-sizing: content;
}
.tools {
  display: flex;
  align-items: center;
  gap: 0.4rem;
}
select {
  min-height: 2rem;
  margin-left: 0.3rem;
  padding-block: 0;
  border: 0;
  background: var(--sunken);
  font-weight: 550;
}
.file {
  max-width: 14rem;
  padding-left: 0.6rem;
  border-radius: var(--radius);
  background: var(--sunken);
}
</style>
