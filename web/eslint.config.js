import vue from "eslint-plugin-vue";
import { defineConfig, globalIgnores } from "eslint/config";
import typescript from "typescript-eslint";

export default defineConfig(
  globalIgnores(["**/dist", "client/src/openapi.ts", "**/*.js"]),
  {
    files: ["client/**/*.ts"],
    extends: [typescript.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true } },
    rules: {
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
    },
  },
  {
    // Only vue-tsc knows the types of components, so these rules go without types.
    files: ["console/**/*.{ts,vue}"],
    extends: [typescript.configs.strict, vue.configs["flat/essential"]],
    languageOptions: { parserOptions: { parser: typescript.parser } },
    rules: {
      "vue/no-v-html": "error",
      "vue/no-static-inline-styles": "error",
      "vue/no-undef-components": ["error", { ignorePatterns: ["Router(Link|View)"] }],
    },
  },
);
