import { describe, expect, test } from "vitest";
import { endProgramsAfterRestore } from "../../../brain/calls/programs/lifetime.ts";
import { MAX_CALLS, MAX_OPEN_CALLS } from "../../../brain/calls/programs/limits.ts";
import { openInterpreter } from "../../../brain/calls/programs/sandbox/interpreter.ts";
import { typeScriptOf } from "../../../brain/calls/programs/typescript.ts";
import { replay } from "../../../brain/loop/rebuild.ts";
import { expireUnofferedJobs } from "../../../brain/machines/jobs.ts";
import { append } from "../../../brain/sessions/sessions.ts";
import { readStory } from "../../../brain/sessions/story.ts";
import { cancelTask, getTask, pauseTask } from "../../../brain/tasks/tasks.ts";
import { endlessSleep, stalledPrograms } from "../../../brain/watchdog/checks/sessions.ts";
import { Trust } from "../../../common/gen/farhand/v1/job_pb.ts";
import { does, says } from "../../support/agent-rig.ts";
import { beginProgram } from "../../support/program-rig.ts";

const HOUR_MS = 3_600_000;
const summaries = async (rig) => (await rig.openJobs()).map(({ summary }) => summary);

describe("a program", () => {
  test("makes its calls with no model, and only its result enters the window", async () => {
    const rig = await beginProgram(`
      interface Checked { name: string; ok: boolean }
      const names: string[] = (await tools.start({ command: "ls" })).output.trim().split("\\n");
      const checks = names.map(async (name): Promise<Checked> => {
        const { exitCode } = await tools.use({ tool: "start", args: { command: "check " + name } });
        return { name, ok: exitCode === 0 };
      });
      return (await Promise.all(checks)).filter(({ ok }) => !ok);`);
    await rig.advance();
    await rig.endJob("ls", "a\nb\n");
    await rig.advance();
    expect(await summaries(rig)).toEqual(["check a", "check b"]);
    await rig.endJob("check b", "noise", { state: "exited", exitCode: 1 });
    await rig.endJob("check a", "noise");
    await rig.settle();
    expect(rig.requests).toHaveLength(1);
    await rig.advance();
    await rig.step(rig.id);

    expect(rig.requests.at(-1).news).toBe('[{"name":"b","ok":false}]');
    expect(JSON.stringify(rig.requests)).not.toContain("noise");
    const own = (await rig.log(rig.id)).filter(({ program }) => program);
    expect(own.map(({ kind, number }) => `${kind} ${number}`).join()).toBe(
      "call 1,answer 1,call 2,call 3,answer 3,answer 2",
    );
    const { items } = await readStory(rig.store.db, rig.id, {});
    const run = items.find(({ tool }) => tool === "run");
    const resultOf = (call) => items.find((entry) => entry.type === "result" && entry.call === call).text;
    const inner = items.filter(({ within }) => within === run.call);
    expect(inner.map(({ tool, subject, call }) => [tool, subject, JSON.parse(resultOf(call)).exitCode])).toEqual([
      ["start", "ls", 0],
      ["start", "check a", 0],
      ["start", "check b", 1],
    ]);
    expect(await replay(rig.store.db, await rig.session(rig.id), 0)).toMatchObject({ matched: 2, mismatches: [] });
    expect(await rig.store.db.selectFrom("programInputs").selectAll().execute()).toEqual([]);
  });

  test("reads a whole file without numbers, and a failed edit skips no other call", async () => {
    const rig = await beginProgram(`
      const text = await tools.read({ path: "long" });
      const edits = ["a", "b"].map((path) => tools.edit({ path, old: "x", new: "y" }));
      return [text, ...(await Promise.allSettled(edits)).map(({ value, reason }) => value ?? reason.message)];`);
    await rig.advance();
    await rig.endJob(
      "long",
      "1→one\r\n2→[lines 1-1 of 9; continue with line=7]\n[lines 1-2 of 3; continue with line=3]",
    );
    await rig.advance();
    expect(await rig.openJobs()).toMatchObject([{ firstLine: 3 }]);
    await rig.endJob("long", "3→4→end");
    await rig.advance();
    await rig.endJob("a", "", { state: "failed", reason: "No match." });
    await rig.endJob("b", "Edited.");
    await rig.advance();
    expect(JSON.parse((await rig.result()).text)).toEqual([
      "one\r\n[lines 1-1 of 9; continue with line=7]\n4→end",
      "No match.",
      "Edited.",
    ]);
  });

  test("has only its Worker's tools and trust, and its refusals count against the task", async () => {
    const rig = await beginProgram(
      `for (const name of ["write", "use", "report", "run", "start"]) await tools[name]({}).catch(() => {});
      for (;;) await tools.start({ command: "rm" }).catch(() => {});`,
      { preset: { tools: ["start", "run"] }, origin: { trust: "outsider", triggerIds: [], asked: true } },
    );
    for (let denials = 0; denials < 6; denials++) {
      await rig.advance();
      expect(await rig.openJobs()).toMatchObject([{ line: "rm", trust: Trust.OUTSIDER }]);
      await rig.endJob("rm", "", { state: "denied", reason: "Not allowed." });
    }
    await rig.advance();
    expect([(await rig.task(rig.id)).state, await rig.openJobs()]).toEqual(["paused", []]);
    const answers = (await rig.log(rig.id)).filter(({ kind }) => kind === "answer").map(({ text }) => text);
    expect(answers.slice(0, 5).join("\n")).toMatch(
      /no tool "write".*\n.*no tool "use".*\n.*can't call report.*\n.*can't call run.*\nWrong arguments for start/,
    );
  });

  test("can't be reported past, lets a message through, and stops with its commands", async () => {
    const code = 'await tools.start({ command: "slow" }); await tools.start({ command: "never" });';
    const rig = await beginProgram(
      [
        ["run", { code }],
        ["report", { status: "done", text: "Done." }],
      ],
      {
        later: (news) =>
          news.includes("Stop it.")
            ? does(["stop", { job: /program_\w+/.exec(news)[0] }])
            : does(["report", { status: "failed", text: news }]),
      },
    );
    await rig.advance();
    expect((await rig.log(rig.id)).find(({ isError }) => isError).text).toMatch(/^Not reported.*program/);
    await rig.steer(rig.id, "Stop it.");
    await rig.settle();
    expect(await rig.task(rig.id)).toMatchObject({
      state: "failed",
      note: expect.stringMatching(/You stopped it.*\n.*hadn't ended: 1/),
    });
    expect(await rig.store.db.selectFrom("jobs").select(["summary", "state"]).execute()).toEqual([
      { summary: "slow", state: "stopped" },
    ]);
  });

  test("needn't be waited for once the owner has said to wrap up, and the report says so", async () => {
    const later = () => does(["report", { status: "done", text: "Done." }]);
    const rig = await beginProgram("await new Promise((resolve) => setTimeout(resolve, 60_000))", { later });
    await rig.steer(rig.id, "Wrap up.");
    await rig.settle();
    expect([await rig.task(rig.id), await rig.due()]).toMatchObject([
      { state: "done", note: expect.stringContaining("stopped a program") },
      [],
    ]);
  });

  test("makes no call while its task is paused, or once that is cancelled", async () => {
    const rig = await beginProgram('for (let n = 1; ; n++) await tools.start({ command: "step " + n });');
    await rig.advance();
    await rig.store.transact(async (tx) => pauseTask(tx, await getTask(tx.db, rig.id), "Because."));
    await rig.endJobs();
    await rig.advance();
    expect(await summaries(rig)).toEqual([]);
    await rig.steer(rig.id, "Go on.");
    await rig.advance();
    expect(await summaries(rig)).toEqual(["step 2"]);
    await rig.store.transact(async (tx) => cancelTask(tx, await getTask(tx.db, rig.id)));
    expect([await summaries(rig), await rig.store.db.selectFrom("programs").selectAll().execute()]).toEqual([[], []]);
  });

  test("waits for the edits of its turn, and isn't run if one fails", async () => {
    const rig = await beginProgram([
      ["write", { path: "a", content: "" }],
      ["run", { code: 'await tools.start({ command: "check" })' }],
    ]);
    await rig.advance();
    expect(await summaries(rig)).toEqual(["a"]);
    await rig.endJob("a", "", { state: "failed", reason: "Read-only." });
    await rig.advance();
    expect([await summaries(rig), (await rig.result()).text]).toEqual([
      [],
      expect.stringContaining("a write or edit before it failed"),
    ]);
  });

  test("outlives a machine that is away for days, and is a finding only when it is due and not run", async () => {
    const rig = await beginProgram(`
      const began = Date.now();
      await tools.start({ command: "work" });
      await new Promise((resolve) => setTimeout(resolve, ${HOUR_MS}));
      return (Date.now() - began) / ${HOUR_MS} + " hours, to " + new Date().getHours();`);
    await rig.advance();
    await rig.forget();
    await rig.store.db.updateTable("machines").set({ linkId: null }).execute();
    rig.clock.now += 48 * HOUR_MS;
    await rig.store.transact(expireUnofferedJobs);
    await rig.store.db.updateTable("machines").set({ linkId: "link" }).execute();
    await rig.endJob("work");
    await rig.advance();
    expect([await rig.result(), await endlessSleep({ db: rig.store.db })]).toEqual([undefined, []]);
    const stalled = () => stalledPrograms({ db: rig.store.db, now: rig.clock.now });
    rig.clock.now += HOUR_MS;
    expect(await stalled()).toEqual([]);
    rig.clock.now += HOUR_MS;
    expect(await stalled()).toMatchObject([{ session: rig.id }]);
    await rig.advance();
    expect((await rig.result()).text).toBe("50 hours, to 14");
  });

  test("ends at a restore, since it may have got further, and leaves its command to finish", async () => {
    const rig = await beginProgram('await tools.start({ command: "one" }); await tools.start({ command: "two" });');
    await rig.advance();
    await rig.store.transact(endProgramsAfterRestore);
    await rig.endJob("one", "finished");
    await rig.advance();
    await rig.step(rig.id);
    expect([await summaries(rig), rig.requests.at(-1).news]).toEqual([
      [],
      expect.stringMatching(/restored[\s\S]*finished/),
    ]);
  });

  test("ends rather than go on from a replay that made other calls", async () => {
    const rig = await beginProgram(
      'await tools.start({ command: "a" + Math.random() }); await tools.start({ command: "b" });',
    );
    await rig.advance();
    await rig.forget();
    const source = rig.store.db.selectFrom("programInputs").select("body").where("position", "=", 0);
    const body = JSON.stringify({ ...JSON.parse((await source.executeTakeFirst()).body), seed: 1 });
    await rig.store.db.updateTable("programInputs").set({ body }).where("position", "=", 0).execute();
    await rig.endJobs();
    await rig.advance();
    expect([await summaries(rig), (await rig.result()).text]).toEqual([
      [],
      expect.stringContaining("made other calls"),
    ]);
  });

  test("is given each result once while it is kept, and has at most 32 calls open", async () => {
    const rig = await beginProgram(`
      await Promise.all(Array.from({ length: 40 }, (_, n) => tools.start({ command: "wide " + n })));
      for (let n = 0; n < 60; n++) await tools.recall({ event: 1 });`);
    await rig.advance();
    expect(await rig.openJobs()).toHaveLength(MAX_OPEN_CALLS);
    while (!(await rig.result())) await rig.endJobs().then(rig.advance);
    expect(rig.counts).toEqual({ threads: 1, inputs: 101 });
  });

  test.runIf(process.env.THOROUGH)("keeps its many events from piling up in the window", async () => {
    const rig = await beginProgram("return 1", { later: () => says("Notes.") });
    await rig.advance();
    await rig.store.transact(async (tx) => {
      const event = { kind: "call", program: "program_x", number: 1, text: "read" };
      const seq = await append(tx, rig.id, event, "passive");
      for (let from = 1; from <= 10_000; from += 1000) {
        const row = (_, n) => ({
          sessionId: rig.id,
          seq: seq + from + n,
          at: 0,
          kind: "call",
          body: JSON.stringify(event),
        });
        await tx.db
          .insertInto("events")
          .values(Array.from({ length: 1000 }, row))
          .execute();
      }
      await tx.db
        .updateTable("sessions")
        .set({ lastSeq: seq + 10_000 })
        .where("id", "=", rig.id)
        .execute();
    });
    await rig.step(rig.id);
    await rig.step(rig.id);
    expect((await rig.session(rig.id)).windowAfter).toBeGreaterThan(10_000);
  });
});

describe("the sandbox", () => {
  async function endingOf(code, maxBusyMs = undefined) {
    const { feed, close } = await openInterpreter({ code, seed: 7 }, maxBusyMs);
    const { ending } = await feed(['{"at":0}'], new AbortController().signal);
    await close();
    return ending;
  }

  test.each([
    ["an endless loop", "for (;;) try { for (;;); } catch {}"],
    ["a catastrophic regular expression", '/(a+)+$/.test("a".repeat(60) + "!")'],
    ...(process.env.THOROUGH ? [["endless promises", "for (;;) await null;"]] : []),
  ])("ends %s, and leaves the brain's own thread free meanwhile", async (_name, code) => {
    let turns = 0;
    const counting = setInterval(() => turns++, 10);
    expect(await endingOf(code, 200)).toMatchObject({
      isError: true,
      text: expect.stringContaining("computed for over 0.2 s"),
    });
    clearInterval(counting);
    expect(turns).toBeGreaterThanOrEqual(2);
  });

  test.each([
    [
      "a huge allocation",
      "const all = []; for (;;) try { all.push(new Uint8Array(1e6)); } catch {}",
      /out of memory. A program has 64 MiB/,
    ],
    ["endless recursion", "const down = () => down() + 1;\ndown()", /Line 1: .*stack overflow/],
    ["a promise that never settles", "await new Promise(() => {})", /nothing can settle/],
    ["a flood of calls", "for (;;) tools.read({ path: 'a' })", new RegExp(`more than ${MAX_CALLS} calls`)],
    ["a syntax error", "const a = 1;\nconst = 2;", /^Line 2: SyntaxError/],
    ["a thrown error", "type A = 1;\n\nnull.x", /^Line 3: TypeError/],
  ])("ends at %s with a clear error", async (_name, code, error) => {
    expect(await endingOf(code)).toMatchObject({ isError: true, text: expect.stringMatching(error) });
  });

  test("bounds what it returns and prints, and has nothing of Node's", async () => {
    const { text, printed } = await endingOf(`
      for (let n = 0; n < 5000; n++) console.log("line", { n });
      const found = [typeof process, typeof require, typeof fetch, tools.start.bind.constructor("return typeof process")()];
      return found + await import("node:fs").catch(() => " no imports \\0 ") + "x".repeat(1e6);`);
    expect(text).toMatch(/^(undefined,?){4} no imports \0 x+\n\[Cut after 24000 of its 1000\d+ characters/);
    expect([printed.length, printed.split("\n").at(-2)]).toEqual([6001, 'line {"n":4999}']);
  });
});

test("a schema reads as a TypeScript type, even one that refers to itself", () => {
  const node = { type: "object", properties: { next: { $ref: "#/$defs/node" } } };
  const properties = {
    "a-b": { type: ["string", "null"], description: "Ends */ here." },
    kinds: { type: "array", items: { enum: ["x", 1] } },
    tree: { $ref: "#/$defs/node" },
  };
  expect(typeScriptOf({ type: "object", properties, required: ["kinds"], $defs: { node } })).toBe(
    '{/** Ends * / here. */ "a-b"?: string | null, kinds: Array<"x" | 1>, tree?: {next?: {next?: {next?: unknown}}}}',
  );
});
