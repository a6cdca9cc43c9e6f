/** Finds a model's context size in tokens, from its server if possible and otherwise from the table of prices. */
import { z } from "zod";
import { DEFAULT_URLS } from "./defaults.ts";
import type { ModelSettings } from "./model.ts";
import { listing } from "./price-table.ts";

const TIMEOUT_MS = 5000;
/** OpenRouter's list has about 1 MB. */
const MAX_ANSWER_BYTES = 8 * 1024 * 1024;
/** How long an answer is cached. A server may be restarted with another size. */
const FRESH_MS = 5 * 60_000;

const size = z.number().int().min(256).optional().catch(undefined);
const entrySchema = z.object({
  id: z.string().optional(),
  name: z.string().optional().catch(undefined),
  /** LM Studio. */
  loaded_context_length: size,
  /** vLLM and SGLang. */
  max_model_len: size,
  /** OpenRouter, Together, and Ollama's list of loaded models. */
  context_length: size,
  /** Groq. */
  context_window: size,
  /** Mistral. LM Studio has it too, for the most that a model could be loaded with. */
  max_context_length: size,
  state: z.unknown().optional(),
  /** llama.cpp. */
  meta: z.object({ n_ctx: size }).optional().catch(undefined),
});
const entries = z.array(entrySchema.catch({}));
const listSchema = z.union([
  entries,
  z.object({ data: entries }).transform(({ data }) => data),
  z.object({ models: entries }).transform(({ models }) => models),
]);
const propsSchema = z.object({ default_generation_settings: z.object({ n_ctx: size }) });

/**
 * Returns a function that gives the context size and never rejects. The server is asked only when that function is
 * called, and asking is free.
 */
export function contextSizeOf(model: ModelSettings): () => Promise<number | undefined> {
  let known: Promise<number | undefined> = Promise.resolve(undefined);
  let askedAt = Number.NEGATIVE_INFINITY;
  async function lookUp(before: typeof known) {
    // Ollama stops listing a model that it has unloaded, so an earlier answer stands until there is another.
    return (await askServer(model)) ?? (await before) ?? (await listing(model))?.context_window;
  }
  return () => {
    if (Date.now() - askedAt > FRESH_MS) {
      askedAt = Date.now();
      known = lookUp(known).catch(() => undefined);
    }
    return known;
  };
}

async function askServer({ api, url, key, name }: ModelSettings): Promise<number | undefined> {
  const address = url ?? (api === "openrouter" ? DEFAULT_URLS.openrouter : undefined);
  if (!address) return undefined;
  const { origin, pathname, search } = new URL(address);
  const base = origin + pathname.replace(/\/+$/, "");
  const root = base.replace(/\/v1$/, "");
  const get = (path: string) => getJson(path + search, key);

  const listed = sizeInList(await get(`${base}/models`), name);
  if (listed || !url) return listed;
  const [llamaCpp, ollama, lmStudio] = await Promise.all(
    ["/props", "/api/ps", "/api/v0/models"].map((path) => get(root + path)),
  );
  return (
    propsSchema.safeParse(llamaCpp).data?.default_generation_settings.n_ctx ??
    sizeInList(ollama, name) ??
    sizeInList(lmStudio, name)
  );
}

function sizeInList(answer: unknown, model: string): number | undefined {
  const names = [model, `${model}:latest`];
  const entry = listSchema.safeParse(answer).data?.find(({ id, name }) => names.includes(id ?? name ?? ""));
  if (!entry || entry.state === "not-loaded") return undefined;
  return (
    entry.loaded_context_length ??
    entry.max_model_len ??
    entry.meta?.n_ctx ??
    entry.context_length ??
    entry.context_window ??
    entry.max_context_length
  );
}

async function getJson(url: string, key: string | undefined): Promise<unknown> {
  try {
    const response = await fetch(url, {
      headers: key ? { authorization: `Bearer ${key.trim()}` } : {},
      // Don't follow redirects, so that only the model's own server is asked.
      redirect: "error",
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    const chunks: Uint8Array[] = [];
    let bytes = 0;
    for await (const chunk of response.body ?? []) {
      bytes += chunk.length;
      if (bytes > MAX_ANSWER_BYTES) return undefined;
      chunks.push(chunk);
    }
    return response.ok ? JSON.parse(Buffer.concat(chunks).toString()) : undefined;
  } catch {
    // Most servers lack most of these routes. A server that is down is reported by the model call that follows.
    return undefined;
  }
}
