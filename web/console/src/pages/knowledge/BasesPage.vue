<script setup lang="ts">
import { wordFor } from "@/lib/i18n";
import { useLoad } from "@/lib/loading";
import { UiBadge, UiEmpty, UiPage, UiState } from "@/ui";
import { readBases } from "./bases";
import t from "./messages";

const bases = useLoad(readBases);
</script>

<template>
  <UiPage :title="t.title" :text="t.text">
    <UiState :of="bases">
      <template #default="{ data }">
        <ul class="plain grid">
          <li v-for="base in data" :key="base.key" class="card stack tight">
            <div class="row">
              <h2 class="grow text">
                <RouterLink :to="`/knowledge/${base.key}`">{{ base.key }}</RouterLink>
              </h2>
              <UiBadge :tone="base.classification === 'sensitive' ? 'warn' : 'neutral'">{{
                wordFor(t.classifications, base.classification)
              }}</UiBadge>
            </div>
            <p v-if="base.description" class="text">{{ base.description }}</p>
            <p class="small muted">
              {{
                [base.maySearch && t.maySearch, base.mayManage && t.mayManage]
                  .filter(Boolean)
                  .join(" · ")
              }}
            </p>
          </li>
        </ul>
      </template>
      <template #empty><UiEmpty icon="book" :title="t.noBases" :text="t.noBasesText" /></template>
    </UiState>
  </UiPage>
</template>
