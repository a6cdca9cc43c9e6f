import fc from "fast-check";
import { expect, test } from "vitest";
import { rebuildStep, replay } from "../../../brain/loop/rebuild.ts";
import { MODEL_APIS, ModelFailure } from "../../../brain/models/model.ts";
import { createModel } from "../../../brain/models/provider.ts";
import { bytesOf } from "../../../brain/models/tokens.ts";
import { isWoken } from "../../../brain/sessions/sessions.ts";
import { makeRig } from "../../support/agent-rig.ts";
import { sampled } from "../../support/real-parts.ts";
import { startScriptedModel } from "../../support/scripted-model.ts";

const CONTEXT = 6000;
const CALLS = {
  start: { command: "make" },
  read: { path: "a" },
  recall: { query: "brief" },
  report: { status: "progress", text: "Going." },
  unknown: "{not json",
};

const size = fc.constantFrom(0, 10, 10, 1500, 4000, 30_000);
const move = fc.record({
  before: fc.constantFrom("nothing", "message", "results", "results", "upgrade"),
  during: fc.constantFrom("nothing", "nothing", "nothing", "message", "results", "crash", "overflow"),
  calls: fc.array(
    fc.tuple(fc.constantFrom(...Object.keys(CALLS)), fc.constantFrom(undefined, "", "a", "a b", "call_3_0")),
    { maxLength: 3 },
  ),
  finish: fc.constantFrom(undefined, undefined, undefined, "length", "length", "content_filter"),
  textSize: size,
  outputSize: size,
  summary: fc.constantFrom("good", "good", "endless", "empty", "refused"),
});

test.each(MODEL_APIS)(
  "any run of events, crashes and compactions gives %s valid requests, which share their prefix between compactions and rebuild exactly",
  async (api) => {
    const seen = { compactions: 0, trims: 0, continuations: 0 };
    const property = fc.asyncProperty(fc.array(move, { minLength: 4, maxLength: 20, size: "max" }), async (moves) => {
      let now;
      let crash;
      const told = [];
      const server = await startScriptedModel(
        ({ tools }) => {
          if (tools.length === 0)
            return { text: { good: "Notes.", endless: "n".repeat(50_000), empty: "" }[now.summary], reasoning: "hm" };
          const calls = now.calls.map(([name, id]) => ({ name, id, args: CALLS[name] }));
          return {
            text: "word\ud83d ".repeat(now.textSize / 6),
            reasoning: `thought ${told.length}`,
            calls,
            finish: now.finish,
          };
        },
        { thinking: true },
      );
      const provider = createModel({ api, url: server.url, key: "key", name: "main", idleMs: 60_000 });
      const tell = () => rig.steer(id, `<${told.push(1)}>`);
      const rig = await makeRig(
        async (request, { isSummary, signal }) => {
          // Even a request that is about to fail must be one that the provider would take.
          const reply = await provider(request, signal);
          if (now.during === "message") await tell();
          if (now.during === "results") await rig.endJobs("é".repeat(now.outputSize / 2));
          if (now.during === "crash") crash.abort();
          signal.throwIfAborted();
          if (isSummary && now.summary === "refused") throw new ModelFailure("no", "request");
          if (now.during === "overflow") throw new ModelFailure("too long", "overflow");
          return reply;
        },
        { context: CONTEXT },
      );
      const id = await rig.begin("The brief.");
      try {
        const last = { before: "message", during: "nothing", calls: [["start"]], textSize: 0, summary: "good" };
        for (now of [...moves, last, last, last]) {
          if (now.before === "results") await rig.endJobs("é".repeat(now.outputSize / 2));
          if (now.before === "upgrade") rig.roles.worker.prompt += " More.";
          if ((await rig.task(id)).endedAt !== null) break;
          if (now.before === "message" || !isWoken(await rig.session(id))) await tell();
          crash = new AbortController();
          await rig.step(id, crash.signal);
        }
        expect(server.rejected).toEqual([]);

        const [log, session] = [await rig.log(id), await rig.session(id)];
        expect(log.filter(({ fault }) => fault === "damage" || fault === "brain")).toEqual([]);
        expect((await replay(rig.store.db, session, 0)).mismatches).toEqual([]);
        let [before, compacted] = [[], undefined];
        for (const event of log) {
          if (event.kind === "compaction") {
            [before, compacted] = [[], before];
            seen[event.by === "trim" ? "trims" : "compactions"]++;
          }
          if (event.kind !== "reply") continue;
          const { request } = await rebuildStep(rig.store.db, session, event.seq);
          expect(
            rig.requests.some(({ messages }) => JSON.stringify(messages) === JSON.stringify(request.messages)),
          ).toBe(true);
          expect(request.messages.slice(0, before.length)).toEqual(before);
          if (event.ask) seen.continuations++;
          else expect(bytesOf(request)).toBeLessThan(CONTEXT * 3);
          if (compacted)
            expect(request.messages).toMatchObject([{ role: "user", text: expect.stringContaining("The brief.") }]);
          [before, compacted] = [request.messages, undefined];
          // Each message that it has read stands in the request, whatever became of the turns around it.
          const read = log
            .filter(({ source, seq }) => source === "steer" && seq <= event.read)
            .map(({ text }) => /<\d+>/.exec(text)[0]);
          const shown = request.messages
            .filter(({ role }) => role === "user")
            .map(({ text }) => text)
            .join();
          for (const mark of read) expect(shown).toContain(mark);
        }
      } finally {
        await Promise.all([rig.close(), server.close()]);
      }
    });
    await fc.assert(property, { seed: 20_261, numRuns: sampled(4, 50), endOnFailure: true });
    expect(Math.min(...Object.values(seen))).toBeGreaterThan(0);
  },
  600_000,
);
