<script setup lang="ts">
/** Asks for a value of a JSON Schema: with a field for each plain property, or else as JSON. */
import { parseJson } from "@backstay/client";
import { computed, reactive, ref } from "vue";
import { formatJson } from "@/lib/format";
import t from "./messages";
import UiField from "./UiField.vue";

interface Schema {
  type?: string;
  title?: string;
  description?: string;
  enum?: unknown[];
  properties?: Record<string, Schema>;
  required?: string[];
}

const PLAIN: unknown[] = ["string", "number", "integer", "boolean"];

const props = defineProps<{ schema?: unknown; label: string }>();
const json = ref("");
const given = reactive<Record<string, unknown>>({});
const fields = computed(() => {
  const { properties, required = [] } = (props.schema ?? {}) as Schema;
  const all = Object.entries(properties ?? {}).map(([name, each]) => ({
    ...each,
    name,
    needed: required.includes(name),
    choices: each.enum ?? (each.type === "boolean" ? [true, false] : undefined),
  }));
  return all.length && all.every((each) => each.choices || PLAIN.includes(each.type))
    ? all
    : undefined;
});

/** Throws if it is not JSON. Whether it fits the schema is for the server to say. */
function read(): unknown {
  if (fields.value)
    return Object.fromEntries(Object.entries(given).filter(([, value]) => value !== ""));
  try {
    return parseJson(json.value);
  } catch {
    throw new Error(t.notJson);
  }
}

function takeNumber(name: string, { target }: Event) {
  const typed = (target as HTMLInputElement).value;
  given[name] = /^-?\d+$/.test(typed) ? BigInt(typed) : typed && Number(typed);
}

defineExpose({ read });
</script>

<template>
  <div v-if="fields" class="stack">
    <UiField
      v-for="field in fields"
      :key="field.name"
      :label="field.title ?? field.name.replace(/^./, (first) => first.toUpperCase())"
      :hint="field.description"
    >
      <select v-if="field.choices" v-model="given[field.name]" :required="field.needed">
        <option v-for="(value, place) in field.choices" :key="place" :value>{{ value }}</option>
      </select>
      <input
        v-else-if="field.type === 'string'"
        v-model="given[field.name]"
        :required="field.needed"
      />
      <input
        v-else
        type="number"
        :step="field.type === 'integer' ? 1 : 'any'"
        :required="field.needed"
        @input="takeNumber(field.name, $event)"
      />
    </UiField>
  </div>
  <div v-else class="stack tight">
    <UiField :label hint="JSON"><textarea v-model="json" class="mono" rows="4" required /></UiField>
    <details v-if="schema" class="small">
      <summary>{{ t.schema }}</summary>
      <pre>{{ formatJson(schema) }}</pre>
    </details>
  </div>
</template>
