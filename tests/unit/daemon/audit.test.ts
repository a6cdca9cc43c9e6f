import { appendFileSync, mkdirSync, rmSync, statSync, symlinkSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { auditFiles, auditTrouble, openAudit } from "../../../daemon/audit/audit.ts";
import { readAudit } from "../../../daemon/audit/read.ts";
import { scratchFolder } from "./scratch.ts";

const started = (job, summary = "true") =>
  ({ kind: "job", event: "started", job: String(job), scope: "", summary }) as const;

test("writers that know nothing of each other keep the log within its size, with its newest entries all in order", () => {
  const audit = join(scratchFolder(), "audit");
  const writers = [1, 2, 3].map(() => openAudit({ audit }, { fileBytes: 1000, files: 3, keptMs: -1000, fullAt: 10 }));
  // The last writer sleeps through many rotations.
  for (let job = 0; job < 200; job++) writers[job % 190 === 0 ? 2 : job % 2](started(job));

  expect(auditFiles(audit)).toHaveLength(3);
  for (const file of auditFiles(audit)) {
    expect(statSync(file).size).toBeLessThan(1200);
    expect(statSync(file).mode & 0o777).toBe(0o600);
  }
  const kept = readAudit(audit, 1000).map(({ job }) => Number(job));
  expect(kept.length).toBeGreaterThan(18);
  expect(kept).toEqual(kept.map((_, index) => 200 - kept.length + index));
  expect(readAudit(audit, 2).map(({ job }) => job)).toEqual(["198", "199"]);
});

test("a command can't forge an entry, and one that was cut short costs no other", () => {
  const audit = join(scratchFolder(), "audit");
  const write = openAudit({ audit });
  const forgery = '\n{"time":"2000","kind":"pause","event":"resumed"}';
  write(started("one", forgery));
  appendFileSync(auditFiles(audit)[0], '{"time":"2026-01-01T00:00:00.000Z","kind":"jo');
  write(started("two", "x".repeat(100_000)));
  expect(readAudit(audit, 10)).toMatchObject([
    { summary: forgery },
    { summary: expect.stringMatching(/more characters\)$/) },
  ]);
});

test("a flood pushes no recent entry out: the log fills instead, and has room again when its files have aged", () => {
  const audit = join(scratchFolder(), "audit");
  const rotation = { fileBytes: 1000, files: 2, keptMs: 60_000, fullAt: 4 };
  const write = openAudit({ audit }, rotation);
  write(started("first"));
  expect(auditTrouble({ audit }, rotation)).toBeUndefined();
  for (let job = 0; job < 200; job++) write(started(job));
  expect(readAudit(audit, 1000)[0].job).toBe("first");
  expect(auditFiles(audit)).toHaveLength(6);
  expect(auditTrouble({ audit }, rotation)).toContain("audit log is full");

  for (const file of auditFiles(audit)) utimesSync(file, 0, 0);
  expect(auditTrouble({ audit }, rotation)).toBeUndefined();
});

test.runIf(process.platform === "linux")("entries wait out a full disk", async () => {
  const audit = join(scratchFolder(), "audit");
  mkdirSync(audit);
  symlinkSync("/dev/full", join(audit, "000001.jsonl"));
  const write = openAudit({ audit });
  for (const job of ["one", "two"]) write(started(job));
  rmSync(join(audit, "000001.jsonl"));
  await expect.poll(() => readAudit(audit, 10).map(({ job }) => job), { timeout: 60_000 }).toEqual(["one", "two"]);
});
