import { EventEmitter } from "node:events";
import type { Answer } from "../../common/gen/farhand/v1/link_pb.ts";
import { log } from "../../common/log.ts";
import { needsInWords } from "../../common/needs.ts";
import { messageOf } from "../../common/problem.ts";
import { type Books, forgetHostAnswers, receiveAnswer, settleByPolicy } from "../approvals/answers.ts";
import { Notifier } from "../approvals/notifier.ts";
import { trustedPasskeys } from "../approvals/passkeys.ts";
import { type Approval, openApprovals } from "../approvals/records.ts";
import type { LivePolicy } from "../policy/live-policy.ts";
import type { Runner } from "./runner.ts";

const POLL_MS = { expecting: 200, idle: 3000 };
const REPEAT_WARNING_MS = 60_000;

/**
 * Polls the journal for the owner's actions, such as approvals and pauses. The owner's commands only write to the
 * journal. So they work while the daemon is down, and there is no socket through which a job could pose as the owner.
 */
export class OwnerWatch extends EventEmitter<{ approvals: []; info: [] }> {
  readonly #books: Books;
  readonly #policy: LivePolicy;
  readonly #runner: Runner;
  readonly #notifier: Notifier;
  #open: Approval[] = [];
  #paused: boolean;
  #passkeys = "";
  #version = 0;
  #timer: NodeJS.Timeout | undefined;
  #warnedAt = Number.NEGATIVE_INFINITY;

  constructor(books: Books, policy: LivePolicy, runner: Runner) {
    super();
    this.#books = books;
    this.#policy = policy;
    this.#runner = runner;
    this.#notifier = new Notifier(() => policy.current().workspaces);
    this.#paused = books.journal.isPaused;
    if (this.#paused) log.warn("This machine is paused. `farhand-daemon resume` lets jobs start again.");
    runner.on("advanced", () => this.#compare());
    policy.on("change", () => this.#attempt(() => this.#followPolicy()));
    this.#attempt(() => this.#followPolicy());
    this.#poll();
  }

  receive(answer: Answer): void {
    const ignored = receiveAnswer(this.#books, this.#policy.current(), answer);
    if (ignored) this.#warn(`Ignored an answer from the brain: ${ignored}.`);
    this.#runner.advance();
  }

  #followPolicy(): void {
    if (this.#policy.current().approvals === "machine") {
      forgetHostAnswers(this.#books.journal, ({ answeredBy }) => answeredBy === "brain");
    }
    // The policy decides which approvals the brain may answer, so send the list again.
    this.emit("approvals");
  }

  #followPasskeys(): void {
    const codes = trustedPasskeys(this.#books.journal)
      .map(({ code }) => code)
      .join();
    if (codes === this.#passkeys) return;
    this.#passkeys = codes;
    this.emit("info");
    this.emit("approvals");
  }

  #poll(): void {
    this.#attempt(() => {
      const version: number = this.#books.journal.sql("pragma data_version").get().data_version;
      if (this.#open.length > 0) settleByPolicy(this.#books, this.#policy.current());
      if (this.#open.length > 0 || version !== this.#version) this.#runner.advance();
      if (version !== this.#version) this.#followPasskeys();
      this.#version = version;
    });
    this.#schedule();
  }

  #schedule(): void {
    clearTimeout(this.#timer);
    const expecting = this.#open.length > 0 || this.#paused;
    this.#timer = setTimeout(() => this.#poll(), expecting ? POLL_MS.expecting : POLL_MS.idle).unref();
  }

  #compare(): void {
    const { journal } = this.#books;
    if (journal.isPaused !== this.#paused) {
      this.#paused = !this.#paused;
      log.info(this.#paused ? "Paused by the owner." : "Resumed by the owner.");
      this.emit("info");
    }
    const open = openApprovals(journal);
    const fresh = open.filter(({ id }) => !this.#open.some((known) => known.id === id));
    if (fresh.length === 0 && open.length === this.#open.length) return;
    this.#open = open;
    for (const { id, jobId, needs } of fresh) {
      log.info(`A job asks to ${needsInWords(needs)}. See \`farhand-daemon approvals\`.`, { approval: id, job: jobId });
    }
    this.#notifier.update(open, fresh.length > 0);
    this.#schedule();
    this.emit("approvals");
  }

  #attempt(work: () => void): void {
    try {
      work();
    } catch (error) {
      this.#warn(`Can't look after approvals: ${messageOf(error)}. Retrying.`);
    }
  }

  #warn(message: string): void {
    if (performance.now() - this.#warnedAt < REPEAT_WARNING_MS) return;
    this.#warnedAt = performance.now();
    log.warn(message);
  }
}
