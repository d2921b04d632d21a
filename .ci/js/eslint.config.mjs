import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { files: ["node/*.js"], languageOptions: { sourceType: "commonjs", globals: globals.node } },
  {
    files: ["*.js"],
    languageOptions: { sourceType: "script", globals: globals.browser },
    rules: {
      eqeqeq: "error",
      "prefer-const": "error",
      // Names from a profile must never be parsed as markup or code.
      "no-eval": "error",
      "no-restricted-properties": ["error", { property: "innerHTML" }, { property: "insertAdjacentHTML" }],
    },
  },
];
