/** How each search engine is asked, and where its answer has the results. */
import { z } from "zod";
import type { SearchEngine } from "./search-settings.ts";

export const MAX_RESULTS = 10;

export interface Found {
  results: { url: string; title: string; snippet: string; date: string }[];
  /** Direct answers, such as a sum or a conversion. */
  answers?: string[];
  /** The engines behind a metasearch that failed, each with its reason. */
  failures?: string[];
}

interface SearchApi {
  name: string;
  /** Added to the configured URL, unless that already ends in it. */
  path: string;
  request(query: string, key: SearchEngine["key"]): { params?: Record<string, string>; init: RequestInit };
  answer: z.ZodType<Found>;
  /** What to tell the Worker about a failure, by HTTP status. */
  advice: Record<number, string>;
}

const text = z.string().catch("");
const BAD_KEY = "The owner must check the key that [search] names.";
const bearer = (key: string | undefined) => (key ? { authorization: `Bearer ${key}` } : undefined);

export const SEARCH_APIS: Record<SearchEngine["api"], SearchApi> = {
  searxng: {
    name: "SearXNG",
    path: "/search",
    request: (query, key) => ({
      // A word that starts with "!" would pick an engine, even a private one, or redirect to another site.
      // SearXNG also splits words at some control characters.
      params: { q: query.replace(/\p{Cc}/gu, " ").replace(/(?<=^|\s)!\S*/g, (word) => `"${word}"`), format: "json" },
      init: { headers: { accept: "application/json", ...bearer(key) } },
    }),
    answer: z
      .object({
        results: z.array(z.object({ url: text, title: text, content: text, publishedDate: text })),
        answers: z.array(z.union([z.string(), z.object({ answer: text }).transform((one) => one.answer)])).catch([]),
        unresponsive_engines: z.array(z.array(text)).catch([]),
      })
      .transform(({ results, answers, unresponsive_engines }) => ({
        results: results.map((one) => ({ ...one, snippet: one.content, date: one.publishedDate })),
        answers,
        failures: unresponsive_engines.map((failure) => failure.join(": ")),
      })),
    advice: {
      403: "The owner must add json to search.formats in its settings.yml.",
      429: "Its limiter takes the brain for a bot. The owner can add the brain's address to pass_ip in limiter.toml.",
    },
  },
  brave: {
    name: "Brave Search",
    path: "/res/v1/web/search",
    request: (query, key) => ({
      params: { q: query, count: String(MAX_RESULTS), text_decorations: "false", result_filter: "web" },
      init: { headers: { accept: "application/json", "x-subscription-token": key ?? "" } },
    }),
    // With no results, `web` is left out.
    answer: z
      .object({
        type: z.string().optional(),
        web: z
          .object({ results: z.array(z.object({ url: text, title: text, description: text, page_age: text })) })
          .nullish(),
      })
      .refine(({ type, web }) => web || type === "search")
      .transform(({ web }) => ({
        results: (web?.results ?? []).map((one) => ({ ...one, snippet: one.description, date: one.page_age })),
      })),
    advice: { 401: BAD_KEY, 403: BAD_KEY },
  },
  tavily: {
    name: "Tavily",
    path: "/search",
    request: (query, key) => ({
      init: {
        method: "POST",
        headers: { "content-type": "application/json", ...bearer(key) },
        body: JSON.stringify({ query, max_results: MAX_RESULTS, search_depth: "basic" }),
      },
    }),
    answer: z
      .object({ results: z.array(z.object({ url: text, title: text, content: text, published_date: text })) })
      .transform(({ results }) => ({
        results: results.map((one) => ({ ...one, snippet: one.content, date: one.published_date })),
      })),
    advice: { 401: BAD_KEY },
  },
};
