<script setup lang="ts">
/** A page beside what was read from it. Pointing at a block on either side marks it on both. */
import { computed, onWatcherCleanup, ref, useTemplateRef, watchEffect } from "vue";
import { wordFor } from "@/lib/i18n";
import { UiBadge, UiButton } from "@/ui";
import ui from "@/ui/messages";
import t from "./messages";
import type { ReadPage } from "./results";

const { pages } = defineProps<{ pages: ReadPage[]; count: number }>();
const place = ref(0);
const page = computed(() => pages[place.value]);
const marked = ref<number>();
const picture = ref<string>();
const text = useTemplateRef("text");

watchEffect(() => {
  marked.value = picture.value = undefined;
  if (!page.value?.jpeg) return;
  const bytes = Uint8Array.from(atob(page.value.jpeg), (each) => each.charCodeAt(0));
  const url = (picture.value = URL.createObjectURL(new Blob([bytes], { type: "image/jpeg" })));
  onWatcherCleanup(() => URL.revokeObjectURL(url));
});
</script>

<template>
  <template v-if="page">
    <div class="row">
      <UiButton small icon="left" :label="ui.previous" :disabled="!place" @click="place--" />
      <h2 aria-live="polite">{{ t.page(page.page, count) }}</h2>
      <UiButton
        small
        icon="right"
        :label="ui.next"
        :disabled="place === pages.length - 1"
        @click="place++"
      />
      <UiBadge>{{ wordFor(t.readers, page.reader) }}</UiBadge>
    </div>
    <div class="grid sides" @pointerleave="marked = undefined">
      <figure class="stack tight">
        <svg
          :viewBox="`0 0 ${page.width} ${page.height}`"
          role="img"
          :aria-label="t.page(page.page, count)"
        >
          <image
            v-if="picture"
            :href="picture"
            :width="page.width"
            :height="page.height"
            preserveAspectRatio="none"
          />
          <polygon
            v-for="(block, index) in page.blocks"
            :key="index"
            :points="block.polygon?.join(' ')"
            :class="{ marked: index === marked }"
            @pointerenter="marked = index"
            @click="text?.children[index]?.scrollIntoView({ block: 'nearest' })"
          />
        </svg>
        <figcaption v-if="!picture" class="small muted">{{ t.noPicture }}</figcaption>
      </figure>
      <section ref="text" class="card stack tight" :aria-label="t.result">
        <div
          v-for="(block, index) in page.blocks"
          :key="index"
          class="block"
          :class="{ marked: index === marked }"
          @pointerenter="marked = index"
        >
          <div v-if="block.rows" class="rows" tabindex="0">
            <table>
              <tbody>
                <tr v-for="(row, number) in block.rows" :key="number">
                  <td v-for="(cell, column) in row" :key="column">{{ cell }}</td>
                </tr>
              </tbody>
            </table>
          </div>
          <component :is="block.kind === 'paragraph' ? 'p' : 'h3'" v-else class="text">{{
            block.text
          }}</component>
        </div>
        <p v-if="!page.blocks.length" class="muted">{{ t.blank }}</p>
      </section>
    </div>
  </template>
</template>

<style scoped>
.sides {
  align-items: start;
}
svg {
  width: 100%;
  border: 1px solid var(--line);
  border-radius: var(--radius);
  background: white;
  color-scheme: light; /* Paper is white in either theme. */
}
polygon {
  fill: var(--info);
  fill-opacity: 0.05;
  stroke: var(--info);
  stroke-opacity: 0.6;
  vector-effect: non-scaling-stroke;
}
polygon.marked {
  fill-opacity: 0.2;
  stroke-width: 2;
}
section.card {
  padding: 0.6rem;
}
.block {
  padding: 0.35rem 0.6rem;
  border-radius: var(--radius);
}
.block.marked {
  background: var(--info-soft);
}
.rows {
  overflow-x: auto;
}
table {
  width: 100%;
  border-collapse: collapse;
  font-size: 0.875rem;
}
td {
  padding: 0.3rem 0.6rem;
  border: 1px solid var(--line);
}
</style>
