<script setup lang="ts">
import { language, theme } from "@/lib/preferences";
import t from "./messages";
</script>

<template>
  <div class="preferences small">
    <select v-model="theme" :aria-label="t.theme">
      <option v-for="(words, value) in t.themes" :key="value" :value>{{ words }}</option>
    </select>
    <select v-model="language" :aria-label="t.language">
      <option value="en" lang="en">English</option>
      <option value="zh" lang="zh-Hans">中文</option>
    </select>
  </div>
</template>

<style scoped>
.preferences {
  display: flex;
  gap: 0.4rem;
}
select {
  flex: 1;
  min-height: 1.9rem;
  padding: 0 0.4rem;
  border-color: var(--line);
  color: var(--muted);
}
</style>
