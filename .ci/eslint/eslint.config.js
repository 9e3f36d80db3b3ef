import js from "@eslint/js";
import globals from "globals";

const HANDLER_NAME = "/^on[a-z]+$/";
const HANDLER_MESSAGE = "Use addEventListener. An on... handler that returns false cancels the event, such as a typed key.";

export default [
  { ignores: ["**/leaflet/"] },
  js.configs.recommended,
  {
    languageOptions: { globals: globals.browser },
    linterOptions: { reportUnusedDisableDirectives: "error" },
    rules: {
      "array-callback-return": "error",
      "consistent-return": "error",
      eqeqeq: "error",
      "no-restricted-syntax": [
        "error",
        { selector: `AssignmentExpression[left.property.name=${HANDLER_NAME}]`, message: HANDLER_MESSAGE },
        { selector: `ObjectExpression > Property[key.name=${HANDLER_NAME}]:not([key.name="once"])`, message: HANDLER_MESSAGE },
        { selector: "MemberExpression[property.name=/^(innerHTML|outerHTML|insertAdjacentHTML)$/]", message: "Set user-supplied text as text." },
      ],
      "no-return-assign": ["error", "always"],
      "no-sequences": ["error", { allowInParentheses: false }],
      "no-shadow": "error",
      "no-var": "error",
      "prefer-const": "error",
    },
  },
  {
    // Python prepends these scripts to each component's module. A `global` comment names what a module takes from them.
    files: ["**/viewer/viewer.js", "**/outbox/outbox.js"],
    languageOptions: { sourceType: "script" },
  },
];
