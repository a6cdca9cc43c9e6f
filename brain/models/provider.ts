import { childController } from "../../common/abort.ts";
import { adviceOf } from "./advice.ts";
import { boundedFetch } from "./bounded-fetch.ts";
import { defaultUrl } from "./defaults.ts";
import type { Dialect, Endpoint, Exchange } from "./dialect.ts";
import { brokenReply, failureOf, oversizedReply, reportedFailure } from "./failure.ts";
import { isPackage, type Model, ModelFailure, type ModelReply, type ModelSettings, type OnBlocks } from "./model.ts";
import { withoutThinkTags } from "./think-tags.ts";
import { estimateTokens } from "./tokens.ts";

const MAX_REPLY_CHARACTERS = 2_000_000;
const MAX_REPLY_BLOCKS = 256;
/** How long keep-alives count as progress while a model thinks without showing it. */
const MAX_HIDDEN_THINKING_MS = 30 * 60 * 1000;

export function createModel(settings: ModelSettings): Model {
  let checked: Endpoint | undefined;
  return async (request, signal, onBlocks) => {
    checked ??= endpointOf(settings);
    const endpoint = checked;
    const dialect = await loadDialect(endpoint);
    signal.throwIfAborted();

    const call = childController(signal);
    const hangUp = () => call.abort();
    const idle = setTimeout(hangUp, settings.idleMs);
    let exchange: Exchange | undefined;
    try {
      exchange = await dialect(endpoint, request, { fetch: boundedFetch(endpoint), abortSignal: call.signal });
      return await readReply(endpoint, exchange, () => idle.refresh(), onBlocks);
    } catch (error) {
      signal.throwIfAborted();
      const isSilent = call.signal.aborted;
      const failure = isSilent
        ? brokenReply(endpoint, `sent no content for ${settings.idleMs / 1000} s`)
        : failureOf(endpoint, error);
      throw Object.assign(failure, { streamedTokens: exchange?.blocks.length ? estimateTokens(exchange.blocks) : 0 });
    } finally {
      clearTimeout(idle);
      hangUp();
    }
  };
}

async function loadDialect({ api }: Endpoint): Promise<Dialect> {
  if (isPackage(api)) return (await import("./provider-package.ts")).packageDialect(api);
  if (api === "anthropic") return (await import("./anthropic.ts")).anthropic;
  if (api === "responses") return (await import("./responses.ts")).responses;
  if (api === "google") return (await import("./google.ts")).google;
  return (await import("./chat-completions.ts")).chatCompletions;
}

/** Neither error quotes the value, which may hold a secret. */
function endpointOf(settings: ModelSettings): Endpoint {
  const address = settings.url ?? defaultUrl(settings.api);
  const url = address === undefined ? packageUrl(settings.api) : URL.parse(address);
  if (!url || (address && !/^https?:$/.test(url.protocol)) || url.username || url.password) {
    throw new ModelFailure(
      `The model's URL must be http:// or https://, with no user or password in it.\n${adviceOf(settings).url}`,
      "setup",
    );
  }
  const key = settings.key?.trim() || undefined;
  if (key && /[^ -~]/.test(key)) {
    throw new ModelFailure(
      `The key for ${url.host} holds a line break or a character that no key has.\n${adviceOf(settings).key}`,
      "setup",
    );
  }
  // OpenAI's current models take tools only through Responses.
  const isOpenAi = settings.api === "openai" && /(^|\.)api\.openai\.com$/.test(url.hostname);
  return { ...settings, api: isOpenAi ? "responses" : settings.api, url, key };
}

/** A placeholder URL for messages, with the package's name as its host. Only the package knows the real one. */
const packageUrl = (api: string) => new URL(`package://${api.replace(/^(@|npm:)/, "").replaceAll("/", ".")}`);

async function readReply(
  endpoint: Endpoint,
  exchange: Exchange,
  onProgress: () => void,
  onBlocks?: OnBlocks,
): Promise<ModelReply> {
  const { blocks } = exchange;
  const started = performance.now();
  let characters = 0;
  for await (const part of exchange.stream) {
    if (part.type === "error") throw part.error instanceof Error ? part.error : reportedFailure(endpoint, part.error);

    const added = exchange.take(part);
    if (added > 0 || (exchange.isThinking?.() && performance.now() - started < MAX_HIDDEN_THINKING_MS)) onProgress();
    if (added > 0) onBlocks?.(withoutThinkTags(blocks, endpoint, "so far"));
    characters += added;
    if (characters > MAX_REPLY_CHARACTERS) throw oversizedReply(endpoint, `${MAX_REPLY_CHARACTERS} characters`);
    if (blocks.length > MAX_REPLY_BLOCKS) throw oversizedReply(endpoint, `${MAX_REPLY_BLOCKS} tool calls and texts`);

    if (part.type !== "finish") continue;
    const { unified, raw: finishReason = unified } = part.finishReason;
    // OpenAI ends a refusal with a plain "stop", which the SDK sees through.
    const finish = unified === "content-filter" ? "filtered" : exchange.finishOf(part.finishReason);
    if (!finish && part.finishReason.raw === undefined) break;
    if (!finish) throw brokenReply(endpoint, "gave up on its reply", finishReason);
    const { inputTokens, outputTokens } = part.usage;
    const usage = {
      input: inputTokens.total ?? null,
      cached: inputTokens.cacheRead ?? null,
      ...(inputTokens.cacheWrite && { written: inputTokens.cacheWrite }),
      output: outputTokens.total ?? null,
    };
    return {
      api: endpoint.api,
      model: endpoint.name,
      blocks: withoutThinkTags(blocks, endpoint, "whole"),
      finish,
      finishReason,
      usage,
    };
  }
  throw brokenReply(endpoint, "closed the stream before its reply was finished");
}
