/** The table [search] of farhand.toml. */
import { z } from "zod";
import { isLoopback } from "../../../common/loopback.ts";

const HOSTED = {
  brave: { url: "https://api.search.brave.com", key_env: "BRAVE_API_KEY" },
  tavily: { url: "https://api.tavily.com", key_env: "TAVILY_API_KEY" },
  searxng: { url: "", key_env: undefined },
};

export const SearchSettings = z
  .strictObject({
    api: z.enum(["searxng", "brave", "tavily"]),
    url: z.url({ protocol: /^https?$/, abort: true }).optional(),
    key_env: z.string().min(1).optional(),
    outsiders: z.boolean().default(false),
    per_day: z.int().min(1).default(500),
  })
  .transform((table) => {
    const defaults = HOSTED[table.api];
    return { ...table, url: table.url ?? defaults.url, key_env: table.key_env ?? defaults.key_env };
  })
  .refine(({ url }) => url, { error: "SearXNG needs the url of your instance", abort: true })
  .refine(
    ({ url, key_env }) => !key_env || /^https:/i.test(url) || isLoopback(new URL(url).hostname),
    "A key is sent only over https",
  );
export type SearchSettings = z.infer<typeof SearchSettings>;

export type SearchEngine = SearchSettings & { key: string | undefined };

export const HOW_TO_ADD_SEARCH = `No search engine is set up. The owner can add one to the brain's farhand.toml, and restart it:
[search]
api = "brave"               # or "tavily", or "searxng" with url = "http://127.0.0.1:8888"
key_env = "BRAVE_API_KEY"   # the variable that holds the key. SearXNG needs none
Until then, use fetch for addresses that you know.`;
