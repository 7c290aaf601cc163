// The packages are in .tools, which make lint puts on NODE_PATH.
const js = require("@eslint/js");
const globals = require("globals");
const typescript = require("typescript-eslint");

module.exports = [
  js.configs.recommended,
  { languageOptions: { globals: globals.nodeBuiltin } },
  { files: ["internal/console/assets/*.js", "interop/console/testdata/*.mjs"], languageOptions: { globals: globals.browser } },
  { files: ["**/*.cjs"], languageOptions: { globals: globals.node } },
  ...typescript.configs.recommended.map((config) => ({ ...config, files: ["**/*.ts"] })),
];
