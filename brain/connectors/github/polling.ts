/** Asks GitHub what a webhook would have brought: all the time without one, and to catch up with one. */
import type { Octokit } from "@octokit/rest";
import { z } from "zod";
import type { Port } from "../connector.ts";
import type { GitHubSettings } from "../settings.ts";
import { statusOf } from "./client.ts";
import { Payload, takeEvent } from "./events.ts";
import { issueOf } from "./threads.ts";

const CATCH_UP_MS = 7 * 24 * 60 * 60_000;
/** A list may show a new thing late. */
const OVERLAP_MS = 2 * 60_000;
const MAX_PAGES = 30;
const MAX_CACHED = 500;

const time = z
  .string()
  .nullish()
  .transform((text) => Date.parse(text ?? "") || 0);
/** Only what polling goes by. The rest is read as a webhook's payload is. */
const Dates = z.object({ created_at: time, updated_at: time, submitted_at: time });
const Item = z.looseObject({ number: z.int().optional(), head: z.looseObject({ sha: z.string() }).optional() });
type Item = z.infer<typeof Item>;

const updatedAt = (item: Item) => Dates.parse(item).updated_at;

function madeAt(item: Item): number {
  const { created_at, submitted_at } = Dates.parse(item);
  return submitted_at || created_at;
}

/** What was deleted since it was listed has nothing to say, and an issue is no pull request. */
const unlessGone = (error: unknown) => ([404, 410].includes(statusOf(error) ?? 0) ? undefined : Promise.reject(error));

export function createPoller(octokit: Octokit, port: Port, settings: GitHubSettings) {
  const cache = new Map<string, { etag: string; data: unknown; next: string | undefined }>();

  /** An answer that hasn't changed costs none of the quota. */
  async function get(url: string) {
    const known = cache.get(url);
    const answer = await octokit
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
    if (answer.etag) cache.set(url, answer);
    for (const oldest of [...cache.keys()].slice(0, -MAX_CACHED)) cache.delete(oldest);
    return answer;
  }

  /** `field` holds the list, where the answer isn't one itself. With `from`, it is newest first and is read back to then. */
  async function list(path: string, { field, from }: { field?: string; from?: number } = {}): Promise<Item[]> {
    const items: Item[] = [];
    let url: string | undefined = `${path}?per_page=${from ? "50&state=all&sort=updated&direction=desc" : 100}`;
    for (let page = 0; url && page < MAX_PAGES; page++) {
      const { data, next } = await get(url);
      const found = Item.array().parse(field ? Item.parse(data)[field] : data);
      const recent = found.filter((item) => !from || updatedAt(item) >= from);
      items.push(...recent);
      // The token goes nowhere else.
      url = recent.length === found.length && next?.startsWith(`${settings.api_url}/`) ? next : undefined;
    }
    return items;
  }

  const take = (repository: string, event: string, action: string, parts: object) =>
    takeEvent(port, settings, event, Payload.parse({ action, repository: { full_name: repository }, ...parts }));

  /** Goes through what has changed since the last look, oldest first. The past before the first look is left alone. */
  async function readChanged(repository: string, kind: "issues" | "pulls") {
    const key = `since:${repository}/${kind}`;
    const saved = await port.recall(key);
    const start = Math.floor(port.now() / 1000) * 1000;
    const place: { began: number; through: number } = saved ? JSON.parse(saved) : { began: start, through: start };
    if (!saved) await port.remember(key, JSON.stringify(place));
    const from = Math.max(place.began, place.through - OVERLAP_MS, port.now() - CATCH_UP_MS);
    const changed = await list(`/repos/${repository}/${kind}`, { from });
    for (const subject of changed.reverse()) {
      if (kind === "pulls" || !subject.pull_request)
        await readSubject(repository, kind, subject, from).catch(unlessGone);
    }
    const through = Math.max(place.through, ...changed.map(updatedAt));
    if (through > place.through) await port.remember(key, JSON.stringify({ ...place, through }));
  }

  async function readSubject(repository: string, kind: "issues" | "pulls", subject: Item, from: number) {
    const about = kind === "pulls" ? { pull_request: subject } : { issue: subject };
    await take(
      repository,
      kind === "pulls" ? "pull_request" : "issues",
      madeAt(subject) >= from ? "opened" : "edited",
      about,
    );
    const saidAt = (path: string) => list(`/repos/${repository}/${path.replace("N", String(subject.number))}`);
    const isNew = (item: Item) => madeAt(item) >= from;
    for (const comment of (await saidAt("issues/N/comments")).filter(isNew))
      await take(repository, "issue_comment", "created", { ...about, comment });
    if (kind === "issues") return;
    const reviews = (await saidAt("pulls/N/reviews")).filter((review) => review.state !== "PENDING" && isNew(review));
    for (const comment of await saidAt("pulls/N/comments")) {
      // It may have been written long before its review was submitted.
      if (isNew(comment) || reviews.some(({ id }) => id === comment.pull_request_review_id))
        await take(repository, "pull_request_review_comment", "created", { ...about, comment });
    }
    for (const review of reviews) await take(repository, "pull_request_review", "submitted", { ...about, review });
  }

  async function readChecks(repository: string, number: number) {
    const pull_request = Item.parse((await get(`/repos/${repository}/pulls/${number}`)).data);
    await take(repository, "pull_request", "synchronize", { pull_request });
    const commit = `/repos/${repository}/commits/${pull_request.head?.sha}`;
    for (const check_run of await list(`${commit}/check-runs`, { field: "check_runs" }))
      await take(repository, "check_run", "completed", { check_run });
    for (const check_suite of await list(`${commit}/check-suites`, { field: "check_suites" }))
      await take(repository, "check_suite", "completed", { check_suite });
  }

  /** Followed threads that have turned out to be no pull requests. Asking again would cost quota. */
  const plain = new Set<string>();

  return async function poll(repository: string): Promise<void> {
    const results = await Promise.allSettled([readChanged(repository, "issues"), readChanged(repository, "pulls")]);
    for (const result of results) if (result.status === "rejected") throw result.reason;
    const followed = await port.followed();
    for (const thread of plain) if (!followed.includes(thread)) plain.delete(thread);
    for (const thread of followed) {
      const issue = issueOf(thread);
      if (!issue || plain.has(thread) || `${issue.owner}/${issue.repo}` !== repository) continue;
      await readChecks(repository, issue.issue_number).catch(async (error) => {
        await unlessGone(error);
        plain.add(thread);
      });
    }
  };
}
