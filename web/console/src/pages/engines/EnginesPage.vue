<script setup lang="ts">
import type { Schemas } from "@backstay/client";
import { ref } from "vue";
import { api, everything } from "@/lib/api";
import { wordFor } from "@/lib/i18n";
import { useLoad } from "@/lib/loading";
import { UiBadge, UiButton, UiDialog, UiPage, UiState, UiTable } from "@/ui";
import t from "./messages";

const inspected = ref<Schemas["Engine"]>();
const engines = useLoad(async (signal) => {
  const all = await everything(api.pages("/api/agent/engines", { signal }), (page) => page.engines);
  return all.sort((one, other) => Number(other.available) - Number(one.available));
});
</script>

<template>
  <UiPage :title="t.title" :text="t.text">
    <UiState v-slot="{ data }" :of="engines">
      <UiTable
        :label="t.title"
        :columns="[
          t.engine,
          t.status,
          { label: t.requests, class: 'wide' },
          { label: t.can, class: 'wide' },
          { label: t.details, hidden: true },
        ]"
      >
        <tr v-for="engine in data" :key="engine.id">
          <td>
            <strong>{{ engine.title }}</strong><br /><code class="muted">{{ engine.id }}</code>
          </td>
          <td>
            <UiBadge :tone="engine.available ? 'good' : 'neutral'">{{
              engine.available ? t.available : t.unavailable
            }}</UiBadge>
          </td>
          <td class="wide">
            <UiBadge :tone="engine.governed ? 'info' : 'warn'">{{
              engine.governed ? t.governed : t.notGoverned
            }}</UiBadge>
          </td>
          <td class="wide muted">
            {{
              engine.capabilities.map((each) => wordFor(t.capabilities, each)).join(" · ") || "–"
            }}
          </td>
          <td class="number">
            <UiButton small kind="quiet" @click="inspected = engine">{{ t.details }}</UiButton>
          </td>
        </tr>
      </UiTable>
    </UiState>

    <UiDialog v-if="inspected" :title="inspected.title" wide @close="inspected = undefined">
      <p v-if="inspected.whyUnavailable" class="notice tone-neutral" lang="en">
        {{ inspected.whyUnavailable }}
      </p>
      <p v-if="inspected.notGoverned" class="notice tone-warn" lang="en">
        {{ inspected.notGoverned }}
      </p>
      <dl class="facts">
        <div>
          <dt>{{ t.command }}</dt>
          <dd class="mono">{{ inspected.command ?? "–" }}</dd>
        </div>
        <div>
          <dt>{{ t.wire }}</dt>
          <dd class="mono">{{ inspected.wireApi ?? "–" }}</dd>
        </div>
        <div v-if="inspected.models.length">
          <dt>{{ t.models }}</dt>
          <dd>{{ inspected.models.join(", ") }}</dd>
        </div>
      </dl>
      <section v-if="inspected.fallbacks.length" class="stack tight">
        <h3>{{ t.without }}</h3>
        <p v-for="{ capability, instead } in inspected.fallbacks" :key="capability">
          {{ wordFor(t.capabilities, capability) }}
          <span class="muted" lang="en">· {{ instead }}</span>
        </p>
      </section>
    </UiDialog>
  </UiPage>
</template>
