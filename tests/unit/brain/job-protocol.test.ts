/** The brain's real rows against the daemon's real journal, joined by a network that may do anything to a frame. */
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import fc from "fast-check";
import { sql } from "kysely";
import { expect, onTestFinished, test } from "vitest";
import { attach, receiveReport, takeFrames } from "../../../brain/machines/dispatch.ts";
import { createJob, expireUnofferedJobs, stopJob, withdrawOpenJobs } from "../../../brain/machines/jobs.ts";
import { getMachine, markOffline } from "../../../brain/machines/machines.ts";
import { openStore } from "../../../brain/store/store.ts";
import { JobState } from "../../../common/gen/farhand/v1/job_pb.ts";
import { BrainFrameSchema, HelloSchema } from "../../../common/gen/farhand/v1/link_pb.ts";
import { Journal } from "../../../daemon/jobs/journal.ts";
import { reportOf } from "../../../daemon/jobs/report.ts";
import { prune } from "../../../daemon/jobs/retention.ts";
import { receiveCancel, receiveOffer } from "../../../daemon/jobs/rules.ts";
import { startPostgres } from "../../support/postgres.ts";
import { has, sampled } from "../../support/real-parts.ts";
import { DAY_MS } from "../../support/shifted-clock.ts";

const SEED = Number(process.env.PROPERTY_SEED ?? 7420);
const RUNS = { sqlite: sampled(150, 1000), postgres: sampled(20, 1000) };
const MAX_STEPS = 120;
const machineId = "machine_a";

/** How often each step is taken, relative to the others. */
const WEIGHTS = {
  create: 5,
  dispatch: 6,
  deliver: 12,
  duplicate: 6,
  drop: 2,
  start: 6,
  finish: 5,
  calm: 3,
  stop: 2,
  relink: 3,
  crashBrain: 1,
  crashMidCommit: 1,
  crashDaemon: 1,
  crashKeeper: 1,
  prune: 3,
  passDay: 1,
  setClockBack: 1,
  replaceJournal: 1,
  backup: 1,
  restore: 1,
};

const pick = (list, n) => list[n % list.length];

class Simulation {
  journal = new Journal(":memory:");
  ids = [];
  /** Frames outlive their link, so they can arrive after any later event. */
  network = [];
  links = 0;
  starts = new Map();
  ends = new Map();
  saved = [];
  savedJournalId = null;

  constructor(store, clock) {
    Object.assign(this, { store, clock });
  }

  rows = () => this.store.db.selectFrom("jobs").selectAll().orderBy("createdAt").execute();

  async brain(work) {
    for (const frame of await this.store.transactOn(machineId, work))
      this.network.push(create(BrainFrameSchema, { frame }).frame);
  }

  report(id) {
    const record = this.journal.find(id);
    if (record && this.link) this.network.push({ case: "report", value: reportOf(record), link: this.link });
  }

  async receive({ case: kind, value, link }) {
    if (kind === "report") await this.brain((tx) => receiveReport(tx, link, value));
    if (kind === "offer") this.report(receiveOffer(this.journal, value));
    if (kind === "cancel") this.report(receiveCancel(this.journal, value));
    if (kind === "acknowledgement") this.journal.acknowledge(value.jobId, this.clock.now);
  }

  async create(n) {
    const last = (await this.rows()).at(-1);
    const waitsFor = n % 3 === 0 && last?.state === "queued" ? last.id : undefined;
    const operation = n % 4 ? { case: "command", value: { line: "true" } } : { case: "write", value: { path: "a" } };
    const job = { machineId, operation, trust: "owner", scope: "s", waitsFor };
    this.ids.push((await this.store.transactOn(machineId, (tx) => createJob(tx, job))).id);
  }

  async relink() {
    this.link = { machineId, linkId: `link_${++this.links}`, journalId: this.journal.id };
    const hello = create(HelloSchema, { retainedJobIds: this.journal.retainedIds() });
    const unknown = await this.store.transactOn(machineId, (tx) => attach(tx, this.link, hello));
    for (const id of [...this.journal.unacknowledgedIds(), ...unknown]) this.report(id);
  }

  dispatch = () => this.link && this.brain((tx) => takeFrames(tx, this.link));
  drop = (n) => this.network.splice(n % this.network.length, 1)[0];
  deliver = (n) => this.network.length > 0 && this.receive(this.drop(n));
  duplicate = (n) => this.network.length > 0 && this.network.push(pick(this.network, n));

  /** Jobs run to their end undisturbed, while copies of their offers stay on the way: those are dangerous when late. */
  async calm() {
    await this.dispatch();
    const late = this.network.filter((frame) => frame.case === "offer");
    while (this.network.length > 0) await this.deliver(0);
    while (this.journal.count(JobState.ACCEPTED) > 0) this.start(1);
    while (this.journal.count(JobState.RUNNING) > 0) this.finish(0);
    while (this.network.length > 0) await this.deliver(0);
    this.network = late;
  }

  /** A keeper may be asked to launch any job, at any time and more than once. */
  start(n) {
    const id = pick(n % 4 ? this.journal.inState(JobState.ACCEPTED).map((job) => job.id) : this.ids, n);
    if (!id || !this.journal.start(id, "keeper")) return;
    this.starts.set(id, (this.starts.get(id) ?? 0) + 1);
    this.report(id);
  }

  finish(n) {
    const job = pick(this.journal.inState(JobState.RUNNING), n);
    if (!job) return;
    this.journal.end(job.id, job.stopReason ? { state: JobState.STOPPED } : { state: JobState.EXITED, exitCode: 0 });
    this.report(job.id);
  }

  async stop(n) {
    const job = pick(await this.rows(), n);
    if (job) await this.store.transact((tx) => stopJob(tx, job.id));
  }

  async crashBrain() {
    this.link = undefined;
    await this.store.transact(markOffline);
  }

  async crashMidCommit(n) {
    const frame = this.drop(n);
    const crash = new Error("crash");
    const doomed = async (tx) => {
      if (frame?.case === "report") await receiveReport(tx, frame.link, frame.value);
      if (this.link) await takeFrames(tx, this.link);
      throw crash;
    };
    await expect(this.store.transactOn(machineId, doomed)).rejects.toBe(crash);
    await this.crashBrain();
  }

  /** Acknowledgements aren't synced, so a power cut may take them. */
  crashDaemon(n) {
    this.link = undefined;
    if (n % 2) this.journal.sql("update jobs set acknowledged_at = null").run();
  }

  crashKeeper() {
    for (const { id } of this.journal.inState(JobState.RUNNING)) {
      this.journal.end(id, { state: JobState.LOST });
      this.report(id);
    }
  }

  prune = (n) => prune(this.journal, this.clock.now, { ageMs: DAY_MS, jobs: n % 2, spoolBytes: 0 });
  setClockBack = () => (this.clock.now -= DAY_MS);

  async passDay() {
    this.clock.now += DAY_MS + 1000;
    await this.store.transact(expireUnofferedJobs);
  }

  replaceJournal() {
    this.journal.close();
    this.journal = new Journal(":memory:");
    this.link = undefined;
  }

  async backup() {
    this.saved = await this.rows();
    this.savedJournalId = (await getMachine(this.store.db, machineId)).journalId;
  }

  async restore() {
    await this.store.transact(async (tx) => {
      await tx.db.deleteFrom("jobs").execute();
      if (this.saved.length > 0) await tx.db.insertInto("jobs").values(this.saved).execute();
      await tx.db.updateTable("machines").set({ journalId: this.savedJournalId }).execute();
      await withdrawOpenJobs(tx);
    });
    this.ends.clear();
    await this.crashBrain();
  }

  /** One good link, and no more faults. */
  async settle() {
    await this.relink();
    for (let round = 0; round <= this.ids.length; round++) {
      await this.calm();
      this.network = [];
    }
  }

  async faults() {
    const found = [...this.starts].filter(([, starts]) => starts > 1).map(() => "a job started twice");
    for (const { id, state, endedAt, reason } of await this.rows()) {
      if ((this.ends.get(id) ?? state) !== state) found.push(`an end changed from ${this.ends.get(id)} to ${state}`);
      if (endedAt !== null) this.ends.set(id, state);
      const saysUnstarted = state === "expired" || state === "failed" || /before it started/.test(reason);
      if (saysUnstarted && this.starts.has(id)) found.push(`a job that started is ${state}: ${reason}`);
      if (state === "exited" && !this.starts.has(id)) found.push("a job exited and never started");
    }
    return found;
  }
}

async function storeOn(engine, now) {
  const folder = mkdtempSync(join(tmpdir(), "farhand-protocol-"));
  const postgres = engine === "postgres" ? await startPostgres() : undefined;
  const store = await openStore({ engine, path: join(folder, "brain.db"), url: await postgres?.createDatabase() }, now);
  onTestFinished(async () => {
    await store.close();
    await postgres?.stop();
    rmSync(folder, { recursive: true });
  });
  if (!postgres) await sql`pragma synchronous = off`.execute(store.db);
  return store;
}

test.each(has("postgres") ? ["sqlite", "postgres"] : ["sqlite"])(
  "under any faults a job starts at most once, and ends in one state that is true and never changes (%s)",
  async (engine) => {
    const clock = { now: 0 };
    const store = await storeOn(engine, () => clock.now++);
    await store.db.insertInto("machines").values({ id: machineId, name: "a", pairedAt: 0, presenceAt: 0 }).execute();
    const names = Object.entries(WEIGHTS).flatMap(([name, weight]) => Array(weight).fill(name));
    const step = fc.tuple(fc.noBias(fc.constantFrom(...names)), fc.nat(23));
    const endsSeen = new Set();

    const property = fc.asyncProperty(fc.array(step, { maxLength: MAX_STEPS, size: "max" }), async (steps) => {
      clock.now = 1000 * DAY_MS;
      await store.db.deleteFrom("jobs").execute();
      const simulation = new Simulation(store, clock);
      try {
        for (const [name, n] of [["relink"], ...steps, ["settle"]]) {
          await simulation[name](n);
          expect(await simulation.faults()).toEqual([]);
        }
        expect((await simulation.rows()).filter(({ endedAt }) => endedAt === null)).toEqual([]);
        expect(simulation.journal.unacknowledgedIds()).toEqual([]);
        for (const state of simulation.ends.values()) endsSeen.add(state);
      } finally {
        simulation.journal.close();
      }
    });

    // Random steps seldom have a restore and a new journal both forget the same job.
    const forgottenTwice = ["create", "backup", "calm", "drop", "restore", "replaceJournal"].map((name) => [name, 1]);
    // A small sample may not skip the job behind a write.
    const skipped = [
      ["create", 4],
      ["create", 3],
      ["stop", 0],
    ];
    await fc.assert(property, { seed: SEED, numRuns: RUNS[engine], examples: [[forgottenTwice], [skipped]] });
    expect([...endsSeen].sort()).toEqual(["exited", "expired", "failed", "lost", "stopped"]);
  },
);
