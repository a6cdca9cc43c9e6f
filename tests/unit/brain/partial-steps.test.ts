import pg from "pg";
import { expect, onTestFinished, test, vi } from "vitest";
import { streamStep } from "../../../brain/loop/streaming.ts";
import { HINTS_CHANNEL } from "../../../brain/store/hints.ts";
import { openStore } from "../../../brain/store/store.ts";
import { readPartialStep, watchSteps } from "../../../brain/tasks/partial-steps.ts";
import { startPostgres } from "../../support/postgres.ts";
import { has } from "../../support/real-parts.ts";

const BLOCKS = [
  { type: "reasoning", text: "Private." },
  { type: "text", text: "I run the tests." },
  { type: "call", id: "", name: "start", arguments: '{"command": "npm te' },
];

test.runIf(has("postgres"))(
  "a step reaches a watcher on another replica, and runs no statement with none",
  async () => {
    const postgres = await startPostgres();
    const url = await postgres.createDatabase();
    const [stepping, watching] = [
      await openStore({ engine: "postgres", url }),
      await openStore({ engine: "postgres", url }),
    ];
    const listener = new pg.Client(url);
    onTestFinished(async () => {
      vi.useRealTimers();
      await Promise.all([stepping.close(), watching.close(), listener.end()]);
      await postgres.stop();
    });
    await listener.connect();
    await listener.query(`listen ${HINTS_CHANNEL}`);
    // Both stores are in this process, and would ignore a notification that bears its id.
    listener.on("notification", ({ payload }) => {
      for (const { hints } of [stepping, watching]) hints.hear(`other${payload}`);
    });

    const writes = vi.spyOn(stepping, "writeAlone");
    vi.useFakeTimers({ toFake: ["setInterval", "clearInterval"] });
    const unwatched = streamStep(stepping, "task_a", 3, []);
    unwatched.onBlocks(BLOCKS);
    vi.advanceTimersByTime(5000);
    await unwatched.stop();
    vi.useRealTimers();
    expect(writes).not.toHaveBeenCalled();

    const stream = streamStep(stepping, "task_a", 3, []);
    stream.onBlocks(BLOCKS);
    let seen;
    const unwatch = watchSteps(watching, "task_a", async () => {
      seen = await readPartialStep(watching.db, "task_a", watching.now());
    });
    await expect
      .poll(() => seen)
      .toEqual({ after: 3, text: "I run the tests.", calls: [{ tool: "start", subject: "npm te" }] });
    await stream.stop();
    await expect.poll(() => seen).toBeUndefined();
    unwatch();
  },
);
