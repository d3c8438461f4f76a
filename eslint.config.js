import js from "@eslint/js";
import { defineConfig } from "eslint/config";
import ts from "typescript-eslint";

export default defineConfig(
  { ignores: ["dist/", "policies/dist/", ".tools/"] },
  js.configs.recommended,
  ts.configs.strict,
  {
    rules: {
      complexity: ["error", 15],
      "max-depth": ["error", 3],
      "max-params": ["error", 4],
      "max-lines": ["error", 400],
      eqeqeq: "error",
      // The type checker knows the globals better, and the few JavaScript files are run by CI.
      "no-undef": "off",
    },
  },
  // These are CommonJS on purpose, and `import = require` is not erasable syntax.
  { files: ["**/*.cts"], rules: { "@typescript-eslint/no-require-imports": "off" } },
  {
    files: ["**/*.ts"],
    ignores: [
      "test/{unit,conformance,integration,e2e,model,support,samples,mutations}/**",
      "test/real/{*.test,rig,root-hooks}.ts",
    ],
    extends: [ts.configs.strictTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
    rules: {
      "@typescript-eslint/explicit-module-boundary-types": "error",
      "@typescript-eslint/switch-exhaustiveness-check": ["error", { considerDefaultExhaustiveForUnions: true }],
      "@typescript-eslint/restrict-template-expressions": ["error", { allowNumber: true }],
      "@typescript-eslint/no-confusing-void-expression": [
        "error",
        { ignoreArrowShorthand: true, ignoreVoidReturningFunctions: true },
      ],
    },
  },
  // @kubernetes/client-node declares its models as classes, but its methods take plain objects.
  { files: ["src/clients/kubernetes/**"], rules: { "@typescript-eslint/no-unsafe-class-instance-assignment": "off" } },
);
