/** The method groups of `Farhand`: `tasks`, `approvals` and `files`. */
import { buffer } from "node:stream/consumers";
import { MAX_ATTACHMENT_BYTES } from "../../common/limits.ts";
import { type Client, withQuery } from "./client.ts";
import { FarhandError } from "./errors.ts";
import { carryOutVerdict } from "./jobs.ts";
import type { ReviewOptions, VerdictOptions } from "./types.ts";
import type { ApprovalView, FileView, ReviewView, TaskView } from "./views.ts";

const PAGE = 1000;
/** The brain waits two minutes for the machine's list of changes. */
const REVIEW_SILENCE_MS = 150_000;

/** Reads page after page, up to `limit` items. */
export async function listAll<Item>(
  client: Client,
  path: string,
  { limit = Infinity, ...query }: { limit?: number | undefined } & Parameters<typeof withQuery>[1] = {},
): Promise<Item[]> {
  const all: Item[] = [];
  let after: string | undefined;
  do {
    const page = withQuery(path, { ...query, after, limit: Math.min(PAGE, limit - all.length) });
    const { items, next } = await client.get<{ items: Item[]; next?: string }>(page);
    all.push(...items);
    after = next;
  } while (after && all.length < limit);
  return all;
}

/** An id that is empty or only dots would name another route. */
export function pathTo(list: string, id: string): string {
  if (typeof id !== "string" || /^\.{0,2}$/.test(id)) throw new FarhandError(`"${id}" is not an id of ${list}.`);
  return `/v1/${list}/${encodeURIComponent(id)}`;
}

export class Tasks {
  readonly #api: Client;
  constructor(api: Client) {
    this.#api = api;
  }

  /** Newest first. `open` keeps those that haven't ended, and `review` those whose changes await a verdict. */
  list(filter: { open?: boolean; review?: boolean; limit?: number } = {}): Promise<TaskView[]> {
    return listAll(this.#api, "/v1/tasks", filter);
  }

  async get(id: string): Promise<TaskView> {
    return this.#api.get(pathTo("tasks", id));
  }

  /** Sends an instruction or an answer. This resumes a paused task, and reopens one that has ended. */
  async steer(id: string, text: string): Promise<TaskView> {
    return this.#api.post(`${pathTo("tasks", id)}/steer`, { text });
  }

  /** Cancels the task and stops its commands. */
  async stop(id: string): Promise<TaskView> {
    return this.#api.post(`${pathTo("tasks", id)}/stop`);
  }

  /** The task's changes: files, hunks, commits and a `version`. Its machine must be online. */
  async review(id: string, options: ReviewOptions = {}): Promise<ReviewView> {
    return this.#api.post(`${pathTo("tasks", id)}/review`, options, { silenceMs: REVIEW_SILENCE_MS });
  }

  /** Accepts the changes, with their commits. Like every verdict, it resolves when done, and throws on a conflict. */
  accept(id: string, options: VerdictOptions = {}): Promise<TaskView> {
    return carryOutVerdict(this.#api, id, "accept", options);
  }

  /** Brings the changes into the owner's checkout, uncommitted. */
  apply(id: string, options: VerdictOptions = {}): Promise<TaskView> {
    return carryOutVerdict(this.#api, id, "apply", options);
  }

  /** Takes the changes out of the owner's checkout again. */
  undo(id: string, options: VerdictOptions = {}): Promise<TaskView> {
    return carryOutVerdict(this.#api, id, "undo", options);
  }

  /** Gives the changes up. */
  discard(id: string, options: VerdictOptions = {}): Promise<TaskView> {
    return carryOutVerdict(this.#api, id, "discard", options);
  }

  /** Sends the task back to resolve its conflicts with the owner's checkout. */
  resolve(id: string, options: VerdictOptions = {}): Promise<TaskView> {
    return carryOutVerdict(this.#api, id, "resolve", options);
  }
}

export class Approvals {
  readonly #api: Client;
  constructor(api: Client) {
    this.#api = api;
  }

  /** Those that are open. `scope` is a task's id, or `direct`. */
  list(filter: { scope?: string } = {}): Promise<ApprovalView[]> {
    return listAll(this.#api, "/v1/approvals", filter);
  }

  async get(id: string): Promise<ApprovalView> {
    return this.#api.get(pathTo("approvals", id));
  }

  /** Works only if the approval is `relayable`. With `task`, a host is approved for the task's other jobs too. */
  async approve(id: string, { task }: { task?: boolean } = {}): Promise<ApprovalView> {
    return this.#api.post(pathTo("approvals", id), { decision: "approve", task });
  }

  async deny(id: string): Promise<ApprovalView> {
    return this.#api.post(pathTo("approvals", id), { decision: "deny" });
  }
}

export class Files {
  readonly #api: Client;
  constructor(api: Client) {
    this.#api = api;
  }

  /** The files that tasks have handed over, newest first. */
  list(filter: { task?: string; limit?: number } = {}): Promise<FileView[]> {
    return listAll(this.#api, "/v1/files", filter);
  }

  async download(id: string): Promise<Uint8Array> {
    return buffer((await this.#api.stream(pathTo("files", id))).body);
  }

  /** Uploads up to 25 MiB, and returns an id for the `attachments` of one message. */
  async upload(name: string, content: Uint8Array | string): Promise<string> {
    const bytes = Buffer.from(content);
    if (bytes.length > MAX_ATTACHMENT_BYTES)
      throw new FarhandError(`${name} is over ${MAX_ATTACHMENT_BYTES / 2 ** 20} MiB, the most that can be attached.`);
    return (await this.#api.post<{ id: string }>("/v1/attachments", { name, data: bytes.toString("base64") })).id;
  }
}
