import { dirname } from "node:path";
import { fromBinary, toBinary } from "@bufbuild/protobuf";
import type { DatabaseSyncInstance, StatementSyncInstance } from "@photostructure/sqlite";
import { type Job, JobSchema, JobState, type Ticket } from "../../common/gen/farhand/v1/job_pb.ts";
import { MAX_REASON_LENGTH, MAX_SUMMARY_LENGTH } from "../../common/limits.ts";
import { messageOf } from "../../common/problem.ts";
import { openJournalFile } from "./journal-file.ts";
import { makeRoom, releasePiece } from "./reserve.ts";

const { ACCEPTED, AWAITING_APPROVAL, RUNNING, EXITED } = JobState;

export interface JobRecord {
  id: string;
  createdAt: number;
  scope: string;
  summary: string;
  isCommand: 0 | 1;
  state: JobState;
  keeper: string | null;
  leaderPid: number | null;
  leaderBirth: string | null;
  /** Set once someone has asked for the running job to be stopped. */
  stopReason: string | null;
  exitCode: number | null;
  reason: string;
  /** Known once the job has ended. */
  outputSize: number;
  cued: 0 | 1;
  acknowledgedAt: number | null;
}

export interface JobEnd {
  state: JobState;
  exitCode?: number;
  reason?: string;
  outputSize?: number;
}

type Value = string | number | null | Uint8Array;

const RECORDS = `select id, created_at as createdAt, scope, summary, is_command as isCommand, state, keeper,
  leader_pid as leaderPid, leader_birth as leaderBirth, stop_reason as stopReason, exit_code as exitCode, reason,
  output_size as outputSize, cued, acknowledged_at as acknowledgedAt from jobs`;

export const hasEnded = (record: JobRecord) => record.state >= EXITED;

/** Whether the job carries a person's keystrokes, or their terminal's size, to a running command. */
export const isTyped = ({ typed, operation }: Job) =>
  typed && (operation.case === "input" || operation.case === "resize");

/**
 * The machine's durable record of its jobs, shared by the daemon and its keepers. Every change of state is one
 * compare-and-set, which is synced before it returns and reports whether it succeeded.
 */
export class Journal {
  readonly id: string;
  readonly #folder: string;
  readonly #db: DatabaseSyncInstance;
  readonly #statements = new Map<string, StatementSyncInstance>();

  constructor(path: string) {
    this.#folder = dirname(path);
    makeRoom(this.#folder);
    this.#db = openJournalFile(path);
    this.id = this.sql("select id from journal").get().id;
  }

  /** A job created before this time may have been run and forgotten. */
  get floor(): number {
    return this.sql("select floor from journal").get().floor;
  }

  /** While the machine is paused, no job starts. */
  get isPaused(): boolean {
    return this.sql("select paused from journal").get().paused === 1;
  }

  /** Returns whether the value changed. */
  setPaused(paused: boolean): boolean {
    return this.#change("update journal set paused = ? where paused != ?", Number(paused), Number(paused));
  }

  find(id: string): JobRecord | undefined {
    return this.sql(`${RECORDS} where id = ?`).get(id);
  }

  /** In order of arrival. */
  inState(state: JobState): JobRecord[] {
    return this.sql(`${RECORDS} where state = ? order by arrival`).all(state);
  }

  count(state: JobState): number {
    return this.sql("select count(*) as jobs from jobs where state = ?").get(state).jobs;
  }

  retainedIds(): string[] {
    return this.#ids("select id from jobs order by arrival");
  }

  unacknowledgedIds(): string[] {
    return this.#ids("select id from jobs where acknowledged_at is null order by arrival");
  }

  /** The job as the brain offered it. Undefined once it has started or ended. */
  offerOf(id: string): Job | undefined {
    const row = this.sql(`select offer from jobs where id = ? and state < ${RUNNING}`).get(id);
    return row && fromBinary(JobSchema, row.offer);
  }

  /**
   * Records a new job, either as waiting or as already ended. A waiting job needs no sync: if its record is lost, it
   * never started, and the brain offers it again.
   */
  add(ticket: Ticket, outcome: { job: Job; end?: JobEnd } | { job?: undefined; end: JobEnd }): void {
    const { job, end } = outcome;
    const insert = `insert into jobs (id, created_at, scope, summary, is_command, is_typed, state, reason, offer)
      values (?, ?, ?, ?, ?, ?, ?, ?, ?)`;
    const values = [
      ticket.id,
      Number(ticket.createdAt),
      job?.scope ?? "",
      storable(job ? summaryOf(job) : "", MAX_SUMMARY_LENGTH),
      Number(job?.operation.case === "command"),
      Number(job !== undefined && isTyped(job)),
      end?.state ?? ACCEPTED,
      storable(end?.reason ?? "", MAX_REASON_LENGTH),
      job && !end ? toBinary(JobSchema, job) : null,
    ];
    if (end) this.#change(insert, ...values);
    else this.#changeUnsynced(insert, ...values);
  }

  /**
   * Claims a waiting job. Only the caller that gets the job back may run it. The stored offer is erased, because it may
   * hold a whole file.
   */
  start(id: string, keeper: string): Job | undefined {
    const job = this.offerOf(id);
    const claim = `update jobs set state = ${RUNNING}, keeper = ?, offer = null
      where id = ? and state = ${ACCEPTED} and not (select paused from journal)`;
    return job && this.#change(claim, keeper, id) ? job : undefined;
  }

  /** Keeps a waiting job from starting until `release`. */
  hold(id: string): boolean {
    return this.#change(`update jobs set state = ${AWAITING_APPROVAL} where id = ? and state = ${ACCEPTED}`, id);
  }

  /** Lets a held job start. It races with `withdraw`, and only one of them succeeds. */
  release(id: string): boolean {
    return this.#change(`update jobs set state = ${ACCEPTED} where id = ? and state = ${AWAITING_APPROVAL}`, id);
  }

  /** Ends a job that hasn't started. It races with `start`, and only one of them succeeds. */
  withdraw(id: string, end: JobEnd): boolean {
    return this.#end(id, `state < ${RUNNING}`, end);
  }

  /** Ends a running job. The first end is final. */
  end(id: string, end: JobEnd): boolean {
    return this.#end(id, `state = ${RUNNING}`, end);
  }

  requestStop(id: string, reason: string): void {
    this.#change(
      `update jobs set stop_reason = ? where id = ? and state = ${RUNNING} and stop_reason is null`,
      reason,
      id,
    );
  }

  recordCue(id: string): void {
    this.#changeUnsynced("update jobs set cued = 1 where id = ?", id);
  }

  /** Needs no sync: a power cut that loses it also ends the process. */
  recordLeader(id: string, pid: number, birth: string | undefined): void {
    this.#changeUnsynced("update jobs set leader_pid = ?, leader_birth = ? where id = ?", pid, birth ?? null, id);
  }

  /** Needs no sync: if it is lost, the job is reported and acknowledged again. */
  acknowledge(id: string, now = Date.now()): void {
    const mark = `update jobs set acknowledged_at = ? where id = ? and state >= ${EXITED} and acknowledged_at is null`;
    this.#changeUnsynced(mark, now, id);
  }

  close(): void {
    this.#db.close();
  }

  /** Runs `work` in one transaction, so no other process writes between its changes. */
  atomically<Result>(work: () => Result): Result {
    makeRoom(this.#folder);
    this.#db.exec("begin immediate");
    try {
      const result = work();
      this.#db.exec("commit");
      return result;
    } finally {
      if (this.#db.isTransaction) this.#db.exec("rollback");
    }
  }

  /** Retries a change that fails on a full disk, for as long as space can be freed. Don't call it in a transaction. */
  despiteFullDisk<Result>(change: () => Result): Result {
    for (let hasRewound = false; ; ) {
      try {
        return change();
      } catch (error) {
        if (!messageOf(error).includes("disk is full")) throw error;
        if (releasePiece(this.#folder)) continue;
        if (hasRewound) throw error;
        hasRewound = true;
        // The write-ahead log then starts over, in the space that it already has.
        this.#db.exec("pragma wal_checkpoint(restart)");
      }
    }
  }

  /** A prepared statement, for this class, retention and approvals. */
  sql(text: string): StatementSyncInstance {
    const statement = this.#statements.get(text) ?? this.#db.prepare(text);
    this.#statements.set(text, statement);
    return statement;
  }

  #ids(query: string): string[] {
    return this.sql(query)
      .all()
      .map((row) => row.id);
  }

  #end(id: string, when: string, { state, exitCode, reason = "", outputSize = 0 }: JobEnd): boolean {
    return this.#change(
      `update jobs set state = ?, exit_code = ?, reason = ?, output_size = ?, offer = null where id = ? and ${when}`,
      ...[state, exitCode ?? null, storable(reason, MAX_REASON_LENGTH), outputSize, id],
    );
  }

  #change(statement: string, ...values: Value[]): boolean {
    const change = () => this.sql(statement).run(...values).changes === 1;
    if (this.#db.isTransaction) return change();
    makeRoom(this.#folder);
    return this.despiteFullDisk(change);
  }

  #changeUnsynced(statement: string, ...values: Value[]): void {
    this.#db.exec("pragma synchronous = normal");
    try {
      this.#change(statement, ...values);
    } finally {
      this.#db.exec("pragma synchronous = full");
    }
  }
}

function summaryOf({ operation }: Job): string {
  if (operation.case === undefined) return "";
  if (operation.case === "discard") return "discard the scope's folder";
  if (operation.case === "attach") return `attach ${operation.value.name}`;
  if (operation.case === "folderWork") return `${operation.value.work.case} the scope's folder`;
  if (operation.case === "command") return operation.value.line;
  return "path" in operation.value ? operation.value.path : `${operation.case} ${operation.value.jobId}`;
}

/** SQLite's driver cuts a string at NUL. */
function storable(text: string, maxLength: number): string {
  const short = text.length > maxLength ? `${text.slice(0, maxLength - 1)}…` : text;
  return short.replaceAll("\0", "\ufffd");
}
