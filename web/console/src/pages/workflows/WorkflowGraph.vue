<script setup lang="ts">
/** A picture of what the list beside it says, and so hidden from screen readers. */
import { Handle, Position, useVueFlow, VueFlow } from "@vue-flow/core";
import "@vue-flow/core/dist/style.css";
import { computed } from "vue";
import { wordFor } from "@/lib/i18n";
import { UiButton } from "@/ui";
import ui from "@/ui/messages";
import { toneOf } from "@/ui/tones";
import { followers, type GraphNode, rowsOf } from "./layout";
import t from "./messages";

const COLUMN = 200;
const ROW = 84;

const props = defineProps<{ nodes: GraphNode[] }>();
const { fitView, onNodesInitialized } = useVueFlow();
const fit = () => fitView({ padding: 0.08, maxZoom: 1.1 });
onNodesInitialized(fit);

const byId = computed(() => new Map(props.nodes.map((node) => [node.nodeId, node])));
const stateOf = (id: string) => byId.value.get(id)?.state ?? "pending";
const isReached = (id: string) => Boolean(byId.value.get(id)?.steps);

// A run's graph keeps its shape, so this is worked out once.
const rows = rowsOf(props.nodes);
const depths = new Map(rows.flatMap((row, depth) => row.map((node) => [node.nodeId, depth])));
const boxes = rows.flatMap((row, depth) => {
  // An edge that passes this row takes a place in it, so that it runs behind no node.
  const isPassed = rows
    .slice(0, depth)
    .flat()
    .flatMap(followers)
    .some((id) => (depths.get(id) ?? 0) > depth);
  const middle = isPassed ? row.length - 0.3 : (row.length - 1) / 2;
  return row.map((node, place) => ({
    id: node.nodeId,
    type: "step",
    position: { x: (place - middle) * COLUMN, y: depth * ROW },
  }));
});
const edges = computed(() =>
  props.nodes.flatMap((node) =>
    followers(node).map((target) => ({
      id: `${node.nodeId} ${target}`,
      source: node.nodeId,
      target,
      class: {
        taken: isReached(node.nodeId) && isReached(target),
        within: target === node.bodyStart,
      },
    })),
  ),
);
</script>

<template>
  <div class="graph">
    <VueFlow
      aria-hidden="true"
      :nodes="boxes"
      :edges
      :min-zoom="0.1"
      :nodes-draggable="false"
      :nodes-connectable="false"
      :nodes-focusable="false"
      :edges-focusable="false"
      :elements-selectable="false"
      :zoom-on-scroll="false"
      :prevent-scrolling="false"
      :delete-key-code="null"
      :pan-activation-key-code="null"
      disable-keyboard-a11y
    >
      <template #node-step="{ id }">
        <div class="box" :class="[`tone-${toneOf(stateOf(id))}`, { ahead: !isReached(id) }]">
          <Handle type="target" :position="Position.Top" />
          <strong class="clip">{{ id }}</strong>
          <span class="clip small"
            >{{ byId.get(id)?.nodeType }} · {{ wordFor(ui.statuses, stateOf(id)) }}</span
          >
          <Handle type="source" :position="Position.Bottom" />
        </div>
      </template>
    </VueFlow>
    <UiButton class="fit" small icon="search" :label="t.fit" @click="fit" />
  </div>
</template>

<style scoped>
.graph {
  position: relative;
  height: clamp(24rem, min(72dvh, 110vw), 48rem);
  overflow: hidden;
  border: 1px solid var(--line);
  border-radius: var(--radius-large);
  background: radial-gradient(var(--line) 1px, transparent 1px) 0 0 / 18px 18px var(--surface);
}
.fit {
  position: absolute;
  right: 0.75rem;
  bottom: 0.75rem;
}
.box {
  display: flex;
  flex-direction: column;
  width: 176px;
  padding: 0.35rem 0.75rem;
  border: 1.5px solid var(--tone);
  border-radius: var(--radius);
  background: var(--tone-soft);
  line-height: 1.35;
  text-align: center;
}
.box span {
  color: var(--tone);
}
.ahead {
  border: 1.5px dashed var(--line-strong);
  background: var(--surface);
}
.graph :deep(.vue-flow__handle) {
  opacity: 0;
}
.graph :deep(.vue-flow__edge-path) {
  stroke: var(--line-strong);
  stroke-width: 1.25;
}
.graph :deep(.taken .vue-flow__edge-path) {
  stroke: var(--good);
  stroke-width: 2;
}
.graph :deep(.within .vue-flow__edge-path) {
  stroke-dasharray: 4;
}
</style>
