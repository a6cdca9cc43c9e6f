import type { ModelApi } from "./model.ts";

/** A light model for the Router and a strong one for Workers. */
export const DEFAULT_MODELS: Record<ModelApi, { router: string; worker: string }> = {
  deepseek: { router: "deepseek-flash", worker: "deepseek-v4-pro" },
  anthropic: { router: "claude-haiku-5-5", worker: "claude-sonnet-5-5" },
  openai: { router: "gpt-5.4-mini", worker: "gpt-5.5" },
};

export const DEFAULT_URLS: Record<ModelApi, string> = {
  deepseek: "https://api.deepseek.com",
  anthropic: "https://api.anthropic.com",
  openai: "https://api.openai.com/v1",
};
