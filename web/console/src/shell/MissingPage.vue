<script setup lang="ts">
import { UiButton, UiEmpty } from "@/ui";
import t from "./messages";
</script>

<template>
  <UiEmpty icon="search" :title="t.missing" :text="t.missingText">
    <UiButton to="/">{{ t.home }}</UiButton>
  </UiEmpty>
</template>
