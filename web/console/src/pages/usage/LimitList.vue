<script setup lang="ts">
import type { Schemas } from "@backstay/client";
import { api } from "@/lib/api";
import { formatNumber, formatTime } from "@/lib/format";
import { wordFor } from "@/lib/i18n";
import { usePaged } from "@/lib/loading";
import { formatCost } from "@/lib/quantities";
import { UiMeter, UiState } from "@/ui";
import t from "./messages";

type Limit = Schemas["Limit"];

const limits = usePaged(async (cursor, signal) => {
  const page = await api.get("/api/agent/limits", { query: { cursor, limit: 12 }, signal });
  return { items: page.limits, nextCursor: page.nextCursor };
});

const figure = (limit: Limit, amount: string) =>
  limit.measure === "cost" ? formatCost(amount) : formatNumber(Number(amount));
const share = (limit: Limit) =>
  Number(limit.amount) ? Number(limit.used) / Number(limit.amount) : 1;
const toneOf = (used: number) => (used >= 1 ? "bad" : used >= 0.8 ? "warn" : "info");
</script>

<template>
  <h2>{{ t.limits }}</h2>
  <UiState :of="limits">
    <template #default="{ data }">
      <ul class="plain grid" :aria-label="t.limits">
        <li v-for="limit in data" :key="limit.limitId" class="card stack tight">
          <div class="row">
            <h3 class="grow">
              {{ wordFor(t.limited, limit.measure) }} {{ wordFor(t.per, limit.period) }}
            </h3>
            <span>{{ figure(limit, limit.used) }} / {{ figure(limit, limit.amount) }}</span>
          </div>
          <UiMeter :share="share(limit)" :tone="toneOf(share(limit))" />
          <p class="small muted text">
            {{ limit.actorId ?? t.wholeTenant }} · {{ t.resets(formatTime(limit.resetsAt)) }}
          </p>
          <p v-if="Number(limit.estimated)" class="small muted">
            {{ t.estimated(figure(limit, limit.estimated)) }}
          </p>
        </li>
      </ul>
    </template>
    <template #empty
      ><p class="muted">{{ t.noLimits }}</p></template
    >
  </UiState>
</template>
