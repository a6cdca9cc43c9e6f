import { join } from "node:path";
import { create } from "@bufbuild/protobuf";
import { describe, expect, onTestFinished, test } from "vitest";
import { JobSchema, JobState } from "../../../common/gen/farhand/v1/job_pb.ts";
import { CancelSchema } from "../../../common/gen/farhand/v1/link_pb.ts";
import { Journal } from "../../../daemon/jobs/journal.ts";
import { prune } from "../../../daemon/jobs/retention.ts";
import { MAX_WAITING_JOBS, receiveCancel, receiveOffer } from "../../../daemon/jobs/rules.ts";
import { Typing } from "../../../daemon/keeper/typing.ts";
import { scratchFolder } from "./scratch.ts";

const EXITED = { state: JobState.EXITED, exitCode: 0 };
const ROOMY = { ageMs: 1000, jobs: 100, spoolBytes: 1000 };

function open(path = ":memory:") {
  const journal = new Journal(path);
  onTestFinished(() => journal.close());
  const offer = (id, ticket = {}, operation = { case: "command", value: { line: "true" } }) =>
    receiveOffer(journal, create(JobSchema, { ticket: { id, createdAt: 100n, ...ticket }, operation }));
  return {
    journal,
    offer,
    cancel: (id, { onlyIfUnstarted = false, ...ticket } = {}) =>
      receiveCancel(journal, create(CancelSchema, { ticket: { id, createdAt: 100n, ...ticket }, onlyIfUnstarted })),
    state: (id) => JobState[journal.find(id)?.state],
    finish(id, createdAt, { outputSize = 0, acknowledgedAt = 0 } = {}) {
      offer(id, { createdAt });
      journal.start(id, "keeper");
      journal.end(id, { ...EXITED, outputSize });
      if (acknowledgedAt !== null) journal.acknowledge(id, acknowledgedAt);
    },
  };
}

test("of two keepers that share a journal, one starts the job, however often it is offered", () => {
  const path = join(scratchFolder(), "journal.db");
  const [first, second] = [open(path), open(path)];
  first.offer("a");
  expect(second.journal.start("a", "one")?.operation.value.line).toBe("true");
  first.offer("a");
  expect(first.journal.start("a", "two")).toBeUndefined();
  expect(first.journal.find("a").keeper).toBe("one");
});

test("the first end is final", () => {
  const { journal, finish, cancel, state } = open();
  finish("a", 1n);
  cancel("a");
  expect(journal.end("a", { state: JobState.LOST })).toBe(false);
  expect(state("a")).toBe("EXITED");
});

test("a cancel that overtakes its offer keeps the job from ever starting", () => {
  const { journal, offer, cancel, state } = open();
  cancel("a");
  offer("a");
  expect(journal.start("a", "keeper")).toBeUndefined();
  expect(state("a")).toBe("STOPPED");
});

test("a withdrawal expires a waiting job and lets a running one finish, which a cancel would stop", () => {
  const { journal, offer, cancel, state } = open();
  for (const id of ["waiting", "running"]) offer(id);
  journal.start("running", "keeper");
  for (const id of ["waiting", "running"]) cancel(id, { onlyIfUnstarted: true });
  expect([state("waiting"), state("running")]).toEqual(["EXPIRED", "RUNNING"]);
  expect(journal.find("running").stopReason).toBeNull();
  cancel("running");
  expect(journal.find("running")).toMatchObject({ state: JobState.RUNNING, stopReason: expect.any(String) });
});

describe.each(["offer", "cancel"])("an unknown id in an %s is lost", (frame) => {
  test.each([
    ["when it was offered to another journal", { journalId: "another" }],
    ["when the brain has heard it start", { started: true }],
    ["when it is below the floor", { createdAt: 50n }],
  ])("%s", (_when, ticket) => {
    const machine = open();
    machine.finish("old", 50n);
    machine.offer("newer");
    prune(machine.journal, 2000, ROOMY);
    machine[frame]("a", ticket);
    expect(machine.state("a")).toBe("LOST");
  });
});

test("a command beyond the waiting limit fails, and a file job still gets through", () => {
  const { offer, state } = open();
  for (let index = 0; index <= MAX_WAITING_JOBS; index++) offer(`job${index}`);
  offer("read", {}, { case: "read", value: { path: "a" } });
  expect([state("job0"), state(`job${MAX_WAITING_JOBS}`), state("read")]).toEqual(["ACCEPTED", "FAILED", "ACCEPTED"]);
});

test("an acknowledgement of a job that hasn't ended counts for nothing", () => {
  const { journal, offer } = open();
  offer("a");
  journal.acknowledge("a");
  expect(journal.unacknowledgedIds()).toEqual(["a"]);
});

test("pruning forgets only acknowledged jobs, and the floor never falls", () => {
  const { journal, finish, offer } = open();
  finish("unacknowledged", 1n, { acknowledgedAt: null });
  finish("old", 2n);
  finish("recent", 3n, { acknowledgedAt: 1900 });
  expect(prune(journal, 2000, ROOMY)).toEqual(["old"]);
  offer("straggler", { createdAt: 1n });
  prune(journal, 9000, ROOMY);
  expect(journal.floor).toBe(3);
  expect(journal.retainedIds()).toContain("unacknowledged");
});

test("too many jobs lose their records, and too much output only its spools", () => {
  const { journal, finish } = open();
  for (const index of [1, 2, 3, 4]) finish(`job${index}`, BigInt(index), { outputSize: 400 });
  expect(prune(journal, 0, { ...ROOMY, jobs: 3 })).toEqual(["job1", "job2"]);
  expect(journal.retainedIds()).toEqual(["job2", "job3", "job4"]);
});

test("a job stamped far in the future doesn't lift the floor over later ones", () => {
  const { journal, finish, offer, state } = open();
  finish("future", 10n ** 15n);
  finish("sane", 100n);
  prune(journal, 2000, ROOMY);
  offer("next", { createdAt: 101n });
  expect(state("next")).toBe("ACCEPTED");
});

test("a journal from a newer release opens, as after a rollback, unless that release has said that it mustn't", () => {
  const path = join(scratchFolder(), "journal.db");
  open(path).journal.sql("pragma user_version = 99").run();
  open(path).journal.sql("update journal set oldest_reader = 98").run();
  expect(() => new Journal(path)).toThrow(/newer Farhand/);
});

test("typed keys leave the journal once acknowledged, push no job out, and are taken once and in order", () => {
  const { journal, finish } = open();
  const keys = (at) =>
    create(JobSchema, {
      ticket: { id: `keys${at}`, createdAt: BigInt(at) },
      typed: true,
      operation: { case: "input", value: { jobId: "shell" } },
    });
  finish("build", 1n);
  const typing = new Typing();
  for (const at of [2, 3, 4, 6]) {
    const id = receiveOffer(journal, keys(at));
    typing.take(journal.start(id, "keeper"));
    journal.end(id, EXITED);
    if (at < 6) journal.acknowledge(id, 0);
  }
  prune(journal, 0, { ...ROOMY, jobs: 2 });
  expect([journal.retainedIds(), journal.floor]).toEqual([["build", "keys6"], 0]);
  for (const at of [3, 5, 6]) expect(() => typing.take(keys(at))).toThrow("already taken");
  expect([7, 8].map((at) => typing.isAuditDue(keys(at)))).toEqual([true, false]);
});
