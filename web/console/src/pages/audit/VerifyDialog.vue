<script setup lang="ts">
import type { Schemas } from "@backstay/client";
import { onScopeDispose, ref } from "vue";
import { api } from "@/lib/api";
import { formatNumber } from "@/lib/format";
import { useAction } from "@/lib/loading";
import { UiButton, UiCopy, UiDialog, UiField } from "@/ui";
import t from "./messages";

const FAULTS_SHOWN = 20;

const earlier = ref("");
const checked = ref<number>();
const faults = ref<Schemas["AuditFault"][]>([]);
/** It is set only once the whole log has been checked. */
const head = ref<string>();
let closed = false;
onScopeDispose(() => (closed = true));

const verify = useAction(async () => {
  [checked.value, faults.value, head.value] = [0, [], undefined];
  for await (const page of api.pages("/api/admin/audit/verify", {
    query: { head: earlier.value || undefined },
  })) {
    if (closed) return;
    checked.value += page.records;
    faults.value.push(...page.faults);
    if (!page.nextCursor) head.value = page.head;
  }
});
</script>

<template>
  <UiDialog :title="t.verifyTitle" wide @submit="verify.run">
    <p class="muted">{{ t.verifyText }}</p>
    <UiField :label="t.earlier" :hint="t.earlierHint"
      ><input v-model.trim="earlier" class="mono"
    /></UiField>
    <div v-if="checked !== undefined" class="stack tight" role="status">
      <p>{{ t.checked(formatNumber(checked)) }}</p>
      <div v-if="faults.length" class="notice tone-bad">
        <strong>{{ t.faults(formatNumber(faults.length)) }}</strong>
        <p v-for="(fault, place) in faults.slice(0, FAULTS_SHOWN)" :key="place" lang="en">
          <code>{{ fault.place }}</code> {{ fault.problem }}
        </p>
      </div>
      <template v-else-if="head !== undefined">
        <p class="notice tone-good">{{ t.intact }}</p>
        <p class="small muted">{{ t.head }}</p>
        <div class="row">
          <pre class="grow">{{ head }}</pre>
          <UiCopy :text="head" />
        </div>
      </template>
    </div>
    <template #actions
      ><UiButton type="submit" kind="primary" :busy="verify.busy">{{
        t.verify
      }}</UiButton></template
    >
  </UiDialog>
</template>
