import { expect, test } from "vitest";
import { replay } from "../../../brain/loop/rebuild.ts";
import { createGate } from "../../../brain/models/gate.ts";
import { ModelFailure } from "../../../brain/models/model.ts";
import { Overflow } from "../../../brain/models/overflow.ts";
import { bytesOf } from "../../../brain/models/tokens.ts";
import { capsOf, createAgent } from "../../../brain/server/agent.ts";
import { loadSettings } from "../../../brain/settings/load.ts";
import { chooseModels } from "../../../brain/settings/models.ts";
import { does, says } from "../../support/agent-rig.ts";
import { startRig } from "../../support/test-rig.ts";

const READ = does(["read", { path: "big" }]);
const tokensOf = ({ prompt, tools, messages }) => Math.ceil(bytesOf([prompt, tools, messages]) / 4);
const counting = (reply, input) => ({ ...reply, usage: { input, cached: 0, output: 10 } });
const kinds = async (rig, id, kind) => (await rig.log(id)).filter((event) => event.kind === kind);

/** A Worker who is given `pages` files of about `words` tokens each. */
async function readPages(turn, { pages = 12, words = 600, context, fallbacks = [], sizes = {} } = {}) {
  const rig = await startRig(() => says(), { context });
  const requests = [];
  const connect = (name) => ({
    name,
    contextSize: async () => sizes[name],
    async call(request) {
      const isSummary = request.tools.length === 0;
      requests.push({ ...request, name, isSummary });
      return isSummary ? says("Notes.") : turn(request, { name });
    },
  });
  rig.roles.worker.model = createGate({
    store: rig.store,
    caps: capsOf(loadSettings({}, { FARHAND_HOME: rig.folder }).values),
    prices: () => undefined,
    callsAtOnce: 16,
    modelsOf: () => ["main", ...fallbacks].map(connect),
  })("worker");
  const id = await rig.begin("Read them all.");
  await rig.settle();
  for (let page = 0; page < pages; page++) {
    await rig.endJobs("text ".repeat(words));
    await rig.settle();
  }
  return { rig, id, requests };
}

test("a model's own context size is kept to from the start, and the owner hears once that it is small", async () => {
  const { rig, id, requests } = await readPages(() => READ, { sizes: { main: 6000 } });
  expect(Math.max(...requests.map(tokensOf))).toBeLessThan(6000 * 0.75);
  expect((await kinds(rig, id, "compaction")).length).toBeGreaterThan(1);
  expect(await rig.replies()).toEqual([expect.stringMatching(/6000 tokens[\s\S]*OLLAMA_CONTEXT_LENGTH/)]);
  expect((await replay(rig.store.db, await rig.session(id), 0)).mismatches).toEqual([]);
});

test("a model with a huge context gets no larger window than the setting gives", async () => {
  const { rig, requests } = await readPages(() => READ, { sizes: { main: 1_000_000 }, context: 8000 });
  expect(Math.max(...requests.map(tokensOf))).toBeLessThan(8000 * 0.75);
  expect(await rig.replies()).toEqual([]);
});

test.each([
  [{}, 8192],
  [{ FARHAND_WORKER_CONTEXT: "50000" }, 8192],
  [{ FARHAND_ROUTER_CONTEXT: "50000" }, undefined],
  [{ FARHAND_MODEL_CONTEXT: "50000" }, undefined],
])("with %j, the size that is looked up for the Router's model is %s", async (given, tokens) => {
  const { store, folder } = await startRig([]);
  const env = { FARHAND_HOME: folder, OPENAI_API_KEY: "key", FARHAND_ROUTER_MODEL: "gpt-4", ...given };
  const settings = loadSettings({}, env);
  const agent = createAgent(store, settings, chooseModels(settings.values, env), new Map(), () => undefined);
  const { model } = await agent.roleOf(store.db, { id: "router", role: "router" });
  expect((await model.next({ session: "router" }))?.tokens).toBe(tokens);
});

test("a smaller fallback gets a window that fits it, and the first model its own again later", async () => {
  let isDown = false;
  const turn = (_, { name }) => (name === "main" && isDown ? Promise.reject(new ModelFailure("No.", "setup")) : READ);
  const { rig, id, requests } = await readPages(turn, { fallbacks: ["spare"], sizes: { spare: 6000 } });
  isDown = true;
  await rig.endJobs("more");
  await rig.settle();
  const toSpare = requests.filter(({ name }) => name === "spare");
  expect(toSpare.map(({ isSummary }) => isSummary)).toEqual([true, false]);
  expect(Math.max(...toSpare.map(tokensOf))).toBeLessThan(6000);
  expect([(await rig.task(id)).state, (await rig.session(id)).contextCap]).toEqual(["working", null]);
});

test.each([
  ["in large steps", 3000, 4],
  ["little by little", 100, 40],
])("a server that silently drops what doesn't fit %s is noticed", async (_, words, pages) => {
  const turn = (request) => {
    const sent = tokensOf(request);
    return counting(sent > 5600 ? does(["start", { command: "guess" }]) : READ, Math.min(sent, 4096));
  };
  const { rig, id, requests } = await readPages(turn, { words, pages });
  expect(await rig.store.db.selectFrom("jobs").select("id").where("summary", "=", "guess").execute()).toEqual([]);
  expect(await kinds(rig, id, "failure")).toMatchObject([{ fault: "overflow", final: false }]);
  expect(tokensOf(requests.at(-1))).toBeLessThan(4096);
  expect(await rig.replies()).toEqual([expect.stringMatching(/read only 4096 tokens[\s\S]*OLLAMA_CONTEXT_LENGTH/)]);
  expect((await rig.task(id)).state).toBe("working");
});

test("a server too small for any request stops the task, and says how to raise it", async () => {
  const { rig, id } = await readPages((request) => counting(READ, Math.min(tokensOf(request), 1024)), { pages: 30 });
  expect([(await rig.task(id)).state, (await rig.replies()).at(-1)]).toEqual([
    "paused",
    expect.stringContaining("OLLAMA_CONTEXT_LENGTH"),
  ]);
});

test.each([
  ["is true", (request) => counting(READ, tokensOf(request))],
  ["is made up", () => counting(READ, 1000)],
  ["is always 1200", () => counting(READ, 1200)],
  ["is always 5000", () => counting(READ, 5000)],
  ["is missing", () => counting(READ, null)],
  ["leaves out the cache", ({ messages }) => counting(READ, messages.length > 7 ? 1500 : 200)],
])("a count that %s is not taken for truncation", async (_, turn) => {
  const { rig, id } = await readPages(turn);
  expect([await kinds(rig, id, "failure"), await rig.replies()]).toEqual([[], []]);
});

test("a count of only what each large step adds is not taken for truncation", async () => {
  const turn = (request) =>
    counting(READ, tokensOf(request.messages.length > 2 ? { messages: request.messages.slice(-2) } : request));
  const { rig, id } = await readPages(turn, { words: 2000, pages: 5 });
  expect([await kinds(rig, id, "failure"), await rig.replies()]).toEqual([[], []]);
});

test.each([
  ["cuts at 4000 tokens", (request) => Math.min(tokensOf(request), 4000)],
  ["drops old messages", (request) => tokensOf({ ...request, messages: request.messages.slice(-6) })],
])("a server that %s is noticed", async (_, count) => {
  const { rig } = await readPages((request) => counting(READ, count(request)));
  expect(await rig.replies()).toEqual([expect.stringContaining("read only")]);
});

test("an overflow that names the limit is met in one compaction", async () => {
  const turn = ({ messages }) => (messages.length > 20 ? Promise.reject(new Overflow("too long", 5000)) : READ);
  const { rig, id } = await readPages(turn, { pages: 10 });
  expect([(await rig.session(id)).contextCap, (await kinds(rig, id, "compaction")).length]).toEqual([5000, 1]);
});

test("a large request that is refused for an unknown cause is compacted, and the task goes on", async () => {
  const turn = (request) => (tokensOf(request) > 9000 ? Promise.reject(new ModelFailure("E1261", "request")) : READ);
  const { rig, id } = await readPages(turn, { pages: 20 });
  expect(await kinds(rig, id, "failure")).toMatchObject([{ fault: "request", final: false }]);
  expect([(await rig.task(id)).state, await rig.replies()]).toEqual(["working", []]);
});

test.each([
  ["a large request gets one more try", 12, 2],
  ["a small request gets none", 0, 1],
])("when a refusal has nothing to do with size, %s", async (_, pages, tries) => {
  let refusals;
  const turn = () => (refusals === undefined ? READ : Promise.reject(new ModelFailure(`No. ${++refusals}`, "request")));
  const { rig, id } = await readPages(turn, { pages });
  refusals = 0;
  await rig.endJobs("more");
  await rig.settle();
  expect([refusals, (await rig.task(id)).state, (await rig.session(id)).contextCap]).toEqual([tries, "paused", null]);
});
