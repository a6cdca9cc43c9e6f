import { existsSync, readFileSync, statSync } from "node:fs";
import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { log } from "../../common/log.ts";
import { messageOf, Problem } from "../../common/problem.ts";
import { decodeSavedText, readTomlFile } from "../../common/toml-file.ts";
import { listing, type Served } from "./price-table.ts";

const dollars = z.number().min(0).max(10_000);
const Rates = z.strictObject({
  input: dollars,
  output: dollars,
  cached: dollars.optional(),
  cache_write: dollars.optional(),
});
type Rates = z.infer<typeof Rates>;

/** Either the owner's flat rates, or a function from the table that gives a call's dollars by its size and time. */
export type Price = Rates | ((tokens: Tokens, at: number) => number);

/** Without `model`, only the owner's file of prices is consulted. */
export type Prices = (name: string, model?: Served) => Promise<Price | undefined>;

/** `input` includes what was read from the cache, and what was `written` to it. */
export interface Tokens {
  input: number;
  cached: number;
  written?: number;
  output: number;
}

const TEMPLATE = `# Your own prices, which override Farhand's table. An edit counts from the next call on.
# They are US dollars for a million tokens, by the model's name. Give a model that is free prices of 0.
# "cached" is for input read from the cache and "cache_write" for input written to it. Both default to "input".
#
# ["my-model"]
# input = 2
# cached = 0.2
# output = 10
`;

/**
 * Version 0.1.0 wrote these rates into the file, under this comment. If they are unchanged, they don't count as the
 * owner's prices.
 */
const SHIPPED_COMMENT = "# DeepSeek's peak prices, as its page gave them in December 2026.";
const SHIPPED_RATES = new Map([
  ["deepseek-flash", { input: 0.3, cached: 0.006, output: 1.2 }],
  ["deepseek-v4-pro", { input: 1.32, cached: 0.044, output: 3.96 }],
]);

/**
 * Looks up a price in the owner's file, and then in the maintained table. If an edit breaks the file, its last good
 * prices stay in force.
 */
export function openPrices(path: string): Prices {
  if (!existsSync(path)) writePrivateFile(path, TEMPLATE);
  const stampOf = () => statSync(path, { throwIfNoEntry: false })?.ctimeMs;
  let stamp = stampOf();
  let own = readPrices(path);
  return async (name, model) => {
    if (stamp !== stampOf()) {
      stamp = stampOf();
      try {
        own = readPrices(path);
      } catch (error) {
        log.warn(`${messageOf(error)} The last good prices stay in force.`);
      }
    }
    return own.get(name) ?? (model && tablePrice(model));
  };
}

function readPrices(path: string): Map<string, Rates> {
  const entries = Object.entries(readTomlFile(path) ?? {}).map(([model, given]) => {
    const price = Rates.safeParse(given).data;
    if (price) return [model, price] as const;
    throw new Problem(
      `In ${path}, the prices of "${model}" are wrong.`,
      'It needs the numbers input and output, and may have cached and cache_write. Put a name with a dot in quotes: ["gpt-5.5"].',
    );
  });
  const isShipped = ([model, rates]: readonly [string, Rates]) =>
    isDeepStrictEqual(rates, SHIPPED_RATES.get(model)) && decodeSavedText(readFileSync(path)).includes(SHIPPED_COMMENT);
  return new Map(entries.filter((entry) => !isShipped(entry)));
}

async function tablePrice(model: Served): Promise<Price | undefined> {
  const listed = await listing(model);
  if (!listed) return undefined;
  return ({ input, cached, written = 0, output }, at) => {
    // The table throws on counts that can't be true, which a provider may still report.
    const [read, wrote] = [Math.max(0, cached), Math.max(0, written)];
    const usage = {
      input_tokens: Math.max(input, read + wrote),
      cache_read_tokens: read,
      cache_write_tokens: wrote,
      output_tokens: Math.max(0, output),
    };
    return listed.dollars(usage, at);
  };
}

/** The cost of a call that began at `at`, in billionths of a dollar so that sums are exact. */
export function costOf(price: Price, tokens: Tokens, at: number): number {
  if (typeof price === "function") return Math.round(price(tokens, at) * 1e9);
  const { input, cached, written = 0, output } = tokens;
  const fresh = Math.max(0, input - cached - written);
  const millionths =
    fresh * price.input +
    cached * (price.cached ?? price.input) +
    written * (price.cache_write ?? price.input) +
    output * price.output;
  return Math.round(millionths * 1000);
}
