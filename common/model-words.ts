/** How the CLI and the dashboard describe a model's setup. */

export const PROVIDER_NAMES = {
  deepseek: "DeepSeek",
  anthropic: "Anthropic",
  openai: "OpenAI",
  google: "Google",
  openrouter: "OpenRouter",
};
export const BUILT_IN_APIS = [...Object.keys(PROVIDER_NAMES), "responses"];

export const MODEL_CHANGED = "It answered, and is in use from the next call on.";

export const PRICE_SOURCES = {
  table: "from Farhand's table",
  file: "from your prices.toml",
  unknown: "unknown, so it is capped in tokens",
};

export const SAVED_STANDINGS = {
  alone: "Your saved choice is in force. The brain's settings name no model.",
  overriding: "Your saved choice overrides the models in the brain's settings, until those change.",
  overridden: "A saved choice is not in force, because the brain's settings have named other models since.",
};
