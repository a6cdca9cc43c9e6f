/** Conditional requests and paging. An answer that hasn't changed costs none of the quota. */
import { z } from "zod";
import type { Account } from "./account.ts";
import { statusOf } from "./client.ts";

const MAX_PAGES = 100;
const MAX_CACHED = 1000;
const PAGE_SIZE = 100;

export const Item = z.looseObject({ number: z.int().optional(), head: z.looseObject({ sha: z.string() }).optional() });
export type Item = z.infer<typeof Item>;

interface Listing {
  query?: Record<string, string>;
  /** The field that holds the list, if the answer isn't a list itself. */
  field?: string;
  /** The first item that fails this ends the list. */
  isWanted?(item: Item): boolean;
}

export function createReader(account: Account, apiUrl: string) {
  const cache = new Map<string, { etag: string; data: unknown; next: string | undefined }>();

  async function request(repository: string, url: string) {
    const known = cache.get(url);
    const answer = await account
      .clientFor(repository)
      .request({ method: "GET", url, headers: known ? { "if-none-match": known.etag } : {} })
      .then(
        ({ data, headers }) => ({
          data: data as unknown,
          etag: headers.etag ?? "",
          next: /<([^>]+)>; rel="next"/.exec(headers.link ?? "")?.[1],
        }),
        (error) => (known && statusOf(error) === 304 ? known : Promise.reject(error)),
      );
    cache.delete(url);
    // Octokit gives an answer that was cut short as text.
    if (typeof answer.data !== "object") throw new Error("GitHub's answer was cut short.");
    if (answer.etag) cache.set(url, answer);
    for (const oldest of [...cache.keys()].slice(0, -MAX_CACHED)) cache.delete(oldest);
    return answer;
  }

  return {
    get: async (repository: string, path: string) =>
      Item.parse((await request(repository, `/repos/${repository}/${path}`)).data),

    async list(repository: string, path: string, { query, field, isWanted = () => true }: Listing = {}) {
      const items: Item[] = [];
      const parameters = new URLSearchParams({ per_page: String(PAGE_SIZE), ...query });
      let url = `/repos/${repository}/${path}?${parameters}`;
      for (let page = 0; page < MAX_PAGES; page++) {
        const { data, next } = await request(repository, url);
        const found = Item.array().parse(field ? Item.parse(data)[field] : data);
        items.push(...found.filter(isWanted));
        if (!found.every(isWanted)) break;
        // A full last page keeps its ETag when another page comes to follow it.
        if (!next && found.length === Number(parameters.get("per_page"))) cache.delete(url);
        // Follow only links to the API, so that the token is sent nowhere else.
        if (!next?.startsWith(`${apiUrl}/`)) break;
        url = next;
      }
      return items;
    },
  };
}

/** GitHub's `since` takes whole seconds, and may leave out the one that it names. */
export const sinceOf = (time: number) => new Date(time - 1000).toISOString().replace(/\.\d+/, "");
