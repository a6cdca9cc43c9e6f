/** Polls GitHub for what a webhook would deliver. With a webhook, this only catches up on missed deliveries. */
import { z } from "zod";
import type { Port } from "../connector.ts";
import type { GitHubSettings } from "../settings.ts";
import type { Account } from "./account.ts";
import { statusOf } from "./client.ts";
import { Payload, takeEvent } from "./events.ts";
import { createReader, type Item, sinceOf } from "./lists.ts";
import { issueOf } from "./threads.ts";
import { uploadFinder } from "./uploads.ts";

const CATCH_UP_MS = 7 * 24 * 60 * 60_000;
/** Polls overlap by this much, because a new item may appear in a list late. */
const OVERLAP_MS = 2 * 60_000;
const NEWEST_FIRST = { per_page: "50", state: "all", sort: "updated", direction: "desc" };

type Kind = "issues" | "pulls";

const time = z
  .string()
  .nullish()
  .transform((text) => Date.parse(text ?? "") || 0);
/** The fields that polling itself needs. The rest is parsed like a webhook's payload. */
const Dates = z.object({ created_at: time, updated_at: time, submitted_at: time, closed_at: time });

const updatedAt = (item: Item) => Dates.parse(item).updated_at;

function madeAt(item: Item): number {
  const { created_at, submitted_at } = Dates.parse(item);
  return submitted_at || created_at;
}

/** Ignores a 404 or 410. The item was deleted since it was listed, or it is an issue and not a pull request. */
const unlessGone = (error: unknown) => ([404, 410].includes(statusOf(error) ?? 0) ? undefined : Promise.reject(error));

/** Its requests go one at a time, as GitHub asks. */
export function createPoller(account: Account, port: Port, settings: GitHubSettings) {
  const { get, list } = createReader(account, settings.api_url);
  const uploadsIn = uploadFinder(account, settings.api_url);
  /** For each list, the changes that have been read in full. A catch-up that hit a rate limit resumes after them. */
  const settled = new Map<string, Set<string>>();

  const take = (repository: string, event: string, action: string, parts: object) =>
    takeEvent(
      port,
      settings,
      event,
      Payload.parse({ action, repository: { full_name: repository }, ...parts }),
      uploadsIn,
    );

  /** Reads what has changed since the last poll, oldest first. Anything from before the first poll is ignored. */
  async function readChanged(repository: string, kind: Kind) {
    const key = `since:${repository}/${kind}`;
    const saved = await port.recall(key);
    const start = Math.floor(port.now() / 1000) * 1000;
    const place: { began: number; through: number } = saved ? JSON.parse(saved) : { began: start, through: start };
    if (!saved) await port.remember(key, JSON.stringify(place));
    const from = Math.max(place.began, place.through - OVERLAP_MS, port.now() - CATCH_UP_MS);
    const changed = await list(repository, kind, { query: NEWEST_FIRST, isWanted: (item) => updatedAt(item) >= from });
    const versionOf = (subject: Item) => `${subject.number} ${subject.updated_at}`;
    const done = new Set(changed.map(versionOf).filter((version) => settled.get(key)?.has(version)));
    settled.set(key, done);
    for (const subject of changed.reverse()) {
      if (done.has(versionOf(subject)) || (kind === "issues" && subject.pull_request)) continue;
      const isSettled = port.now() - updatedAt(subject) > OVERLAP_MS;
      await readSubject(repository, kind, subject, from).catch(unlessGone);
      if (isSettled) done.add(versionOf(subject));
    }
    const through = Math.max(place.through, ...changed.map(updatedAt));
    if (through > place.through) await port.remember(key, JSON.stringify({ ...place, through }));
  }

  async function readSubject(repository: string, kind: Kind, subject: Item, from: number) {
    const [event, about] =
      kind === "pulls" ? ["pull_request", { pull_request: subject }] : ["issues", { issue: subject }];
    const [issue, pull] = [`issues/${subject.number}`, `pulls/${subject.number}`];
    const isNew = (item: Item) => madeAt(item) >= from;
    await take(repository, event, isNew(subject) ? "opened" : "edited", about);
    const query = { since: sinceOf(from) };
    for (const comment of (await list(repository, `${issue}/comments`, { query })).filter(isNew))
      await take(repository, "issue_comment", "created", { ...about, comment });

    if (kind === "pulls") {
      const submitted = (review: Item) => review.state !== "PENDING" && isNew(review);
      const reviews = (await list(repository, `${pull}/reviews`)).filter(submitted);
      for (const comment of await list(repository, `${pull}/comments`)) {
        // A comment may have been written long before its review was submitted.
        if (isNew(comment) || reviews.some(({ id }) => id === comment.pull_request_review_id))
          await take(repository, "pull_request_review_comment", "created", { ...about, comment });
      }
      for (const review of reviews) await take(repository, "pull_request_review", "submitted", { ...about, review });
    }

    // Only these events say who assigned or closed it.
    const action = kind === "pulls" ? "closed" : "assigned";
    if (kind === "pulls" ? Dates.parse(subject).closed_at < from : !subject.assignee) return;
    const events = (await list(repository, `${issue}/events`)).filter((one) => one.event === action && isNew(one));
    for (const { actor, assigner, assignee } of events)
      await take(repository, event, action, { ...about, sender: assigner ?? actor, assignee });
  }

  async function readChecks(repository: string, number: number) {
    const pull_request = await get(repository, `pulls/${number}`);
    await take(repository, "pull_request", "synchronize", { pull_request });
    const commit = `commits/${pull_request.head?.sha}`;
    for (const check_run of await list(repository, `${commit}/check-runs`, { field: "check_runs" }))
      await take(repository, "check_run", "completed", { check_run });
    for (const check_suite of await list(repository, `${commit}/check-suites`, { field: "check_suites" }))
      await take(repository, "check_suite", "completed", { check_suite });
  }

  /** Followed threads that turned out not to be pull requests. Asking about them again would cost quota. */
  const plain = new Set<string>();

  return async function poll(repository: string): Promise<void> {
    // A failure in one list doesn't hold up the other.
    const failures: unknown[] = [];
    for (const kind of ["issues", "pulls"] as const)
      await readChanged(repository, kind).catch((error) => failures.push(error));
    if (failures.length > 0) throw failures[0];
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
