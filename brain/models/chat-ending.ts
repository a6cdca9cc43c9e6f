/** Compatible servers end a stream in ways that the SDK doesn't read. */
import { InvalidResponseDataError, type LanguageModelV3StreamPart, type LanguageModelV3Usage } from "@ai-sdk/provider";
import { z } from "zod";

const count = z.number().nullish();
const usageSchema = z.object({
  prompt_tokens: z.number(),
  completion_tokens: count,
  total_tokens: count,
  prompt_tokens_details: z.object({ cached_tokens: count, cache_write_tokens: count }).nullish(),
  // DeepSeek's, Moonshot's and Mistral's names for cached tokens.
  prompt_cache_hit_tokens: count,
  cached_tokens: count,
  num_cached_tokens: count,
});
type Usage = z.infer<typeof usageSchema>;

const chunkSchema = z.object({
  choices: z.array(z.unknown()).nullish(),
  usage: usageSchema.nullish(),
  x_groq: z.object({ usage: usageSchema.nullish() }).nullish(),
});

/** Corrects the usage and the finish reason of a stream that includes its raw chunks. */
export async function* mendedEnding(
  parts: AsyncIterable<LanguageModelV3StreamPart>,
  maxOutputTokens = Number.POSITIVE_INFINITY,
): AsyncIterable<LanguageModelV3StreamPart> {
  let usage: Usage | undefined;
  /** Snowflake sends no finish reason. A chunk with only the usage comes last, so it too shows that nothing was cut off. */
  let endsInUsage = false;
  for await (const part of parts) {
    if (part.type === "raw") {
      const chunk = chunkSchema.safeParse(part.rawValue).data;
      usage = chunk?.usage ?? chunk?.x_groq?.usage ?? usage;
      endsInUsage = Boolean(chunk?.usage?.completion_tokens) && chunk?.choices?.length === 0;
    }
    if (part.type === "error" && endsInUsage && InvalidResponseDataError.isInstance(part.error)) continue;
    if (part.type !== "finish" || !usage) {
      yield part;
      continue;
    }

    const implied = (usage.completion_tokens ?? 0) >= maxOutputTokens ? "length" : "stop";
    const isImplied = endsInUsage && part.finishReason.raw === undefined;
    const finishReason = isImplied ? ({ unified: implied, raw: implied } as const) : part.finishReason;
    yield { ...part, finishReason, usage: toSdkUsage(usage, part.usage) };
  }
}

function toSdkUsage(usage: Usage, { inputTokens, outputTokens }: LanguageModelV3Usage): LanguageModelV3Usage {
  const { prompt_tokens: input, prompt_tokens_details: details } = usage;
  const cached =
    usage.prompt_cache_hit_tokens ?? details?.cached_tokens ?? usage.cached_tokens ?? usage.num_cached_tokens;
  // xAI and Gemini bill for reasoning, but count it only in the total.
  const output = Math.max(usage.completion_tokens ?? 0, (usage.total_tokens ?? 0) - input);
  return {
    inputTokens: {
      ...inputTokens,
      total: input,
      cacheRead: cached ?? 0,
      cacheWrite: details?.cache_write_tokens ?? undefined,
    },
    outputTokens: { ...outputTokens, total: output },
  };
}
