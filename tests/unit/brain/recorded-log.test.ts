import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { replay } from "../../../brain/loop/rebuild.ts";
import { append, createSession } from "../../../brain/sessions/sessions.ts";
import { startRig } from "../../support/test-rig.ts";

/** A scripted Worker's log, with other tools and prompt, a clip, a draft, a failure, summaries and a late result. Never record it again. */
const RECORDED = readFileSync(new URL("recorded-log.jsonl", import.meta.url), "utf8")
  .trim()
  .split("\n")
  .map((line) => JSON.parse(line));

test("a log written by an earlier build still replays", async () => {
  const rig = await startRig([]);
  await rig.store.transact(async (tx) => {
    await createSession(tx, "old", "worker", "paused");
    for (const { seq: _, ...event } of RECORDED) await append(tx, "old", event, "passive");
  });
  const matched = RECORDED.filter(({ requestHash, request }) => requestHash || request).length;
  expect(await replay(rig.store.db, await rig.session("old"), 0)).toEqual({ matched, pruned: 0, mismatches: [] });
});
