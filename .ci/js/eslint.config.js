import js from "@eslint/js";
import globals from "globals";

// Paths start at the repository's root, since ESLint checks nothing above where it is run.
export default [
  js.configs.recommended,
  {
    files: ["src/**/*.js"],
    languageOptions: { sourceType: "script", globals: { ...globals.browser, uPlot: "readonly" } },
  },
];
