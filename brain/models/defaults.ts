import { type BuiltInApi, isPackage, type ModelApi } from "./model.ts";

const GPT = { router: "gpt-5.4-mini", worker: "gpt-5.5" };

/** A light model for the Router and a strong one for Workers. */
export const DEFAULT_MODELS: Record<BuiltInApi, { router: string; worker: string }> = {
  deepseek: { router: "deepseek-flash", worker: "deepseek-v4-pro" },
  anthropic: { router: "claude-haiku-5-5", worker: "claude-sonnet-5-5" },
  openai: GPT,
  responses: GPT,
  google: { router: "gemini-3.5-flash-lite", worker: "gemini-3.8-flash" },
  openrouter: { router: "anthropic/claude-haiku-5.5", worker: "anthropic/claude-sonnet-5.5" },
};

export const DEFAULT_URLS: Record<BuiltInApi, string> = {
  deepseek: "https://api.deepseek.com",
  anthropic: "https://api.anthropic.com",
  openai: "https://api.openai.com/v1",
  responses: "https://api.openai.com/v1",
  google: "https://generativelanguage.googleapis.com/v1beta",
  openrouter: "https://openrouter.ai/api/v1",
};

/** Undefined for a provider package, which knows its own URL. */
export const defaultUrl = (api: ModelApi) => (isPackage(api) ? undefined : DEFAULT_URLS[api]);
