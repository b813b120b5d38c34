import vue from "@vitejs/plugin-vue";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { defineConfig } from "vite";

const here = (path) => fileURLToPath(new URL(path, import.meta.url));

// Vite gathers the licences of scripts alone.
const fontLicenses = {
  name: "font-licenses",
  generateBundle() {
    for (const font of ["fraunces", "instrument-sans"]) {
      const source = readFileSync(here(`../node_modules/@fontsource-variable/${font}/LICENSE`));
      this.emitFile({ type: "asset", fileName: `assets/${font}-license.txt`, source });
    }
  },
};

export default defineConfig({
  base: "/console/",
  logLevel: "warn",
  plugins: [vue(), fontLicenses],
  // From its source, so that building needs neither its types nor a type checker.
  resolve: { alias: { "@backstay/client": here("../client/src/index.ts"), "@": here("src") } },
  build: {
    outDir: here("../../gateway/console/static"),
    emptyOutDir: true,
    assetsInlineLimit: 0, // The content policy allows no data: URL.
    license: { fileName: "assets/licenses.txt" },
    reportCompressedSize: false,
    rolldownOptions: { checks: { bundlerTimings: false } },
    target: ["chrome123", "firefox135", "safari18.4"],
  },
});
