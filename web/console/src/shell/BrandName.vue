<template>
  <span class="brand"><img src="./mark.svg" alt="" width="30" height="30" />Backstay</span>
</template>

<style scoped>
.brand {
  display: flex;
  align-items: center;
  gap: 0.6rem;
  font: 550 1.3rem var(--display);
  letter-spacing: -0.01em;
}
</style>
