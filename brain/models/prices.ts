import { existsSync, statSync } from "node:fs";
import { z } from "zod";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { log } from "../../common/log.ts";
import { messageOf, Problem } from "../../common/problem.ts";
import { readTomlFile } from "../../common/toml-file.ts";

const dollars = z.number().min(0).max(10_000);
const Price = z.strictObject({
  input: dollars,
  output: dollars,
  cached: dollars.optional(),
  cache_write: dollars.optional(),
});
export type Price = z.infer<typeof Price>;

export type Prices = (model: string) => Price | undefined;

/** `input` includes what was read from the cache, and what was `written` to it. */
export interface Tokens {
  input: number;
  cached: number;
  written?: number;
  output: number;
}

const TEMPLATE = `# US dollars for a million tokens, by the model's name. An edit counts from the next call on.
# "cached" is for input read from the cache and "cache_write" for input written to it. Both default to "input".
# A model that isn't here has an unknown cost, and is held to the caps in tokens. Give one that is free prices of 0.

# DeepSeek's peak prices, as its page gave them in December 2026. Off peak it charges half.
["deepseek-flash"]
input = 0.30
cached = 0.006
output = 1.20

["deepseek-v4-pro"]
input = 1.32
cached = 0.044
output = 3.96
`;

/** The owner's price table, which is written at the first start. After a mistake in it, the last good one stays. */
export function openPrices(path: string): Prices {
  if (!existsSync(path)) writePrivateFile(path, TEMPLATE);
  const stampOf = () => statSync(path, { throwIfNoEntry: false })?.ctimeMs;
  let stamp = stampOf();
  let table = readPrices(path);
  return (model) => {
    if (stamp !== stampOf()) {
      stamp = stampOf();
      try {
        table = readPrices(path);
      } catch (error) {
        log.warn(`${messageOf(error)} The last good prices stay in force.`);
      }
    }
    return table.get(model);
  };
}

function readPrices(path: string): Map<string, Price> {
  const entries = Object.entries(readTomlFile(path) ?? {}).map(([model, given]) => {
    const price = Price.safeParse(given).data;
    if (price) return [model, price] as const;
    throw new Problem(
      `In ${path}, the prices of "${model}" are wrong.`,
      'It needs the numbers input and output, and may have cached and cache_write. Put a name with a dot in quotes: ["gpt-5.5"].',
    );
  });
  return new Map(entries);
}

/** In billionths of a dollar, so that sums are exact. */
export function costOf(price: Price, { input, cached, written = 0, output }: Tokens): number {
  const fresh = Math.max(0, input - cached - written);
  const millionths =
    fresh * price.input +
    cached * (price.cached ?? price.input) +
    written * (price.cache_write ?? price.input) +
    output * price.output;
  return Math.round(millionths * 1000);
}
