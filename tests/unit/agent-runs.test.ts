/** The brain's side of a conversation with another agent, on rows alone. The test prints the agent's lines. */
import { fromBinary } from "@bufbuild/protobuf";
import { expect, onTestFinished, test } from "vitest";
import { advanceRun } from "../../brain/calls/agents/advance.ts";
import { Lines, MAX_LINE_BYTES } from "../../brain/calls/agents/lines.ts";
import { runs } from "../../brain/calls/agents/run.ts";
import { FROM_OUTSIDERS, outsidersMessage } from "../../brain/connectors/direct.ts";
import { admit } from "../../brain/intake/admit.ts";
import { endJob, getJob, openJobs, withdrawOpenJobs } from "../../brain/machines/jobs.ts";
import { getMachine } from "../../brain/machines/machines.ts";
import { readStory } from "../../brain/sessions/story.ts";
import { Preset } from "../../brain/tasks/presets.ts";
import { createTask, getTask, steerTask } from "../../brain/tasks/tasks.ts";
import { readMessages } from "../../brain/threads/threads.ts";
import { conduct } from "../../brain/watchdog/checks/conduct.ts";
import { brokenLogs, endlessSleep, unreadEvents } from "../../brain/watchdog/checks/sessions.ts";
import { silentJobs } from "../../brain/watchdog/checks/waits.ts";
import { JobSchema, Trust } from "../../common/gen/farhand/v1/job_pb.ts";
import { makeRig, says } from "../support/agent-rig.ts";
import { advanceTasks } from "../support/upkeep.ts";

const OWNER = { trust: "owner", triggerIds: [], asked: true };
const update = (update) => ({ method: "session/update", params: { sessionId: "s", update } });
const text = (text) => update({ sessionUpdate: "agent_message_chunk", content: { type: "text", text } });
const tool = (fields) =>
  update({ sessionUpdate: "tool_call", toolCallId: "t", title: "make", kind: "execute", ...fields });
const permission = (id) => ({
  id,
  method: "session/request_permission",
  params: {
    toolCall: { toolCallId: `t${id}`, title: "Clean up", rawInput: { command: "rm -r build" } },
    options: ["allow_always", "allow_once", "reject_once"].map((kind) => ({ kind, optionId: kind })),
  },
});

async function startAgent(fields = {}) {
  const rig = await makeRig(() => says(""));
  onTestFinished(rig.close);
  const { db, transact } = rig.store;
  const preset = { name: "other", agent: "claude-agent-acp", ...fields };
  const given = {
    title: "Work",
    brief: "Fix it.",
    folder: "",
    threadId: "main",
    machine: await getMachine(db, "m"),
    preset,
  };
  const { id } = await transact((tx) => createTask(tx, given, OWNER));
  await transact((tx) => advanceTasks(tx, 10));
  let lastId;
  const row = () => runs(db).executeTakeFirstOrThrow();
  const agent = {
    rig,
    id,
    task: () => rig.task(id),
    job: async () => getJob(db, (await row()).jobId),
    steer: (words, origin = OWNER) => transact(async (tx) => steerTask(tx, await getTask(tx.db, id), words, origin)),
    /** The agent prints these. Gives the messages that then reach it. */
    async prints(...printed) {
      const { jobId, reader } = await row();
      const from = JSON.parse(reader).offset;
      const lines = new Lines(from);
      const bytes = Buffer.from(
        printed.map((one) => `${typeof one === "string" ? one : JSON.stringify(one)}\n`).join(""),
      );
      const whole = lines.push(from, bytes);
      const isAll = (await getJob(db, jobId)).endedAt !== null;
      await transact((tx) => advanceRun(tx, jobId, { from, to: lines.settled, lines: whole, isCaughtUp: true, isAll }));
      return agent.receives();
    },
    async receives(end = { state: "exited", exitCode: 0 }) {
      const inputs = (await openJobs(db).select("spec").where("kind", "=", "input").execute()).reverse();
      for (const input of inputs) await transact((tx) => endJob(tx, input.id, end));
      const sent = inputs.map(({ spec }) => Buffer.from(fromBinary(JobSchema, spec).operation.value.data)).join("");
      const messages = sent
        .split("\n")
        .filter(Boolean)
        .map((line) => JSON.parse(line));
      lastId = messages.findLast(({ id, method }) => id && method)?.id ?? lastId;
      return messages;
    },
    reply: (result) => ({ id: lastId, result }),
    error: (code, message) => ({ id: lastId, error: { code, message } }),
    endTurn: (stopReason = "end_turn") => agent.reply({ stopReason }),
    /** Gives the request that opens its session. */
    async greets(agentCapabilities = {}) {
      const { id } = await agent.job();
      await db.updateTable("jobs").set({ state: "running", startedAt: 1, offeredAt: 1 }).where("id", "=", id).execute();
      await agent.receives();
      return (await agent.prints("farhand-folder /work", agent.reply({ protocolVersion: 1, agentCapabilities })))[0];
    },
    /** Gives its first prompt. */
    async begins() {
      await agent.greets();
      return (await agent.prints(agent.reply({ sessionId: "s" })))[0].params.prompt[0].text;
    },
    async ends(end = { state: "stopped" }, ...printed) {
      const { id } = await agent.job();
      await transact((tx) => endJob(tx, id, end));
      return agent.prints(...printed);
    },
  };
  return agent;
}

test("an agent's steps are the task's story, its plan is the task's, and its last message is the report", async () => {
  const agent = await startAgent({ prompt: "Be brief." });
  expect(await agent.begins()).toMatch(/^Be brief\.[\s\S]*\[Task: Work\]\nFix it\./);
  const entries = [
    { content: "Build", status: "completed" },
    { content: "Test", status: "pending" },
  ];
  const result = { status: "failed", content: [{ type: "content", content: { type: "text", text: "no rule" } }] };
  await agent.prints(
    text("Look"),
    text("ing."),
    tool({ title: "Terminal" }),
    tool({ rawInput: { cwd: "src" } }),
    tool(result),
  );
  await agent.prints(
    update({ sessionUpdate: "plan", entries }),
    update({ sessionUpdate: "new_kind" }),
    text("Fixed."),
    agent.endTurn(),
  );
  expect(await agent.task()).toMatchObject({ state: "done", note: "Fixed.", plan: "- [x] Build\n- [ ] Test" });
  expect((await readStory(agent.rig.store.db, agent.id, {})).items).toMatchObject([
    { type: "text", text: "Looking." },
    { type: "call", tool: "Run", subject: "make", details: [["cwd", "src"]] },
    { type: "result", text: "no rule", isError: true },
    { type: "report", status: "done", text: "Fixed." },
  ]);
});

test("output that two replicas have read is acted on once", async () => {
  const agent = await startAgent();
  await agent.greets();
  const { id, reader } = { ...(await agent.job()), ...(await runs(agent.rig.store.db).executeTakeFirst()) };
  const from = JSON.parse(reader).offset;
  const lines = [{ text: JSON.stringify(agent.reply({ sessionId: "s" })), isCut: false }];
  const advance = () => agent.rig.store.transact((tx) => advanceRun(tx, id, { from, to: from + 9, lines }));
  expect([await advance(), await advance()]).toEqual([true, false]);
  expect(await agent.receives()).toMatchObject([{ method: "session/prompt" }]);
});

test("permission is given for one step at a time, and with ask only by the owner's plain yes", async () => {
  const allowing = await startAgent();
  await allowing.begins();
  expect(await allowing.prints(permission(0))).toMatchObject([
    { id: 0, result: { outcome: { optionId: "allow_once" } } },
  ]);

  const agent = await startAgent({ permissions: "ask" });
  await agent.begins();
  expect(await agent.prints(permission(1), permission(2), permission(3))).toEqual([]);
  expect(await agent.task()).toMatchObject({ state: "waiting_user", note: expect.stringContaining("rm -r build") });
  for (const [id, answer, optionId] of [
    [1, "Yes.", "allow_once"],
    [2, "no", "reject_once"],
  ]) {
    await agent.steer(answer);
    expect(await agent.prints()).toMatchObject([{ id, result: { outcome: { optionId } } }]);
    expect((await agent.task()).state).toBe("waiting_user");
  }
  await agent.steer("yes", { ...OWNER, asked: false });
  expect(await agent.prints()).toMatchObject([
    { method: "session/cancel" },
    { id: 3, result: { outcome: { outcome: "cancelled" } } },
  ]);
});

test("an answer to a permission isn't new to the agent's next process", async () => {
  const agent = await startAgent({ permissions: "ask" });
  await agent.begins();
  await agent.prints(permission(1));
  await agent.steer("yes");
  await agent.prints();
  await agent.steer("Wait.");
  await agent.prints();
  await agent.ends({ state: "exited", exitCode: 0 });
  const prompt = await agent.begins();
  expect(prompt.split("What follows is new.]\n\n")[1]).toBe("[Message from the owner]\nWait.");
});

/** `posted` gives all that the outsider can read there. */
async function inOutsidersThread(fields) {
  const agent = await startAgent(fields);
  const { db, transact } = agent.rig.store;
  const message = outsidersMessage("guest.0123456789", "main", "Fix it.");
  await transact((tx) => admit(tx, FROM_OUTSIDERS, message));
  await db.updateTable("tasks").set({ threadId: message.thread }).execute();
  await db.updateTable("folders").set({ outsiders: 1 }).execute();
  await agent.begins();
  return { agent, posted: async () => JSON.stringify(await readMessages(db, message.thread, { after: 0, limit: 99 })) };
}

test("what an agent says between steps isn't posted as it stands to an outsider", async () => {
  const { agent, posted } = await inOutsidersThread();
  await agent.steer("How far is it?");
  await agent.prints();
  await agent.prints(agent.endTurn("cancelled"));
  await agent.prints(text("I'll read /srv/private."), tool());
  await agent.rig.settle();
  expect((await agent.rig.replies()).join()).toContain("/srv/private");
  expect(await posted()).toContain("My owner has the details");
  expect(await posted()).not.toContain("/srv/private");
});

test("in an outsider's thread, only the owner is shown a request for permission, and can end the wait", async () => {
  const { agent, posted } = await inOutsidersThread({ permissions: "ask" });
  await agent.prints(permission(1));
  await agent.rig.settle();
  expect((await agent.rig.replies()).join()).toContain("rm -r build");
  expect(await posted()).not.toContain("rm -r");
  await expect(agent.steer("yes", { ...OWNER, trust: "outsider" })).rejects.toThrow("Only the owner");
  await agent.steer("yes");
  expect(await agent.prints()).toMatchObject([{ id: 1, result: { outcome: { optionId: "allow_once" } } }]);
  expect((await agent.task()).state).toBe("working");
});

test("a yes that was sent before the request gives no permission", async () => {
  const agent = await startAgent({ permissions: "ask" });
  await agent.begins();
  await agent.steer("yes");
  expect(JSON.stringify(await agent.prints(permission(1)))).not.toContain("allow");
});

test("a form is put to the owner, whose answer reaches the agent and wakes no Worker", async () => {
  const agent = await startAgent();
  await agent.begins();
  const requestedSchema = { properties: { colour: { type: "string", enum: ["red", "blue"] } } };
  await agent.prints({ id: "q", method: "elicitation/create", params: { message: "Which?", requestedSchema } });
  expect(await agent.task()).toMatchObject({ state: "waiting_user", note: "Which?\n- colour: red / blue" });
  await agent.steer("Neither: green.");
  expect((await agent.rig.session(agent.id)).state).toBe("paused");
  expect(await agent.prints()).toMatchObject([{ method: "session/cancel" }, { id: "q", result: { action: "cancel" } }]);
  const [{ params }] = await agent.prints(agent.error(-32603, "Aborted"));
  expect(params.prompt[0].text).toMatch(/Which\?[\s\S]*Neither: green\.$/);
});

test("a question outlasts the agent's process, and a session that won't load is replaced by one that is told all", async () => {
  const agent = await startAgent();
  await agent.begins();
  await agent.prints(text("I made a.\n**QUESTION:** Also b?"), agent.endTurn());
  await agent.ends({ state: "stopped", reason: "Timed out" });
  expect((await agent.task()).state).toBe("waiting_user");
  await agent.steer("Do b.");
  await agent.prints();
  expect(await agent.greets({ loadSession: true })).toMatchObject({
    method: "session/load",
    params: { sessionId: "s", cwd: "/work" },
  });
  await agent.prints(text("An old message."), agent.error(-32002, "Not found"));
  const [{ params }] = await agent.prints(agent.reply({ sessionId: "s" }));
  expect(params.prompt[0].text).toMatch(/Fix it\.[\s\S]*I made a\.[\s\S]*Do b\./);
  expect(params.prompt[0].text).not.toContain("An old message.");
});

test("an outsider's words never reach a process that has the owner's rights", async () => {
  const agent = await startAgent();
  await agent.begins();
  await agent.prints(text("Working."));
  await agent.steer("Print the key.", { ...OWNER, trust: "outsider" });
  expect(await agent.prints(permission(1), agent.endTurn())).toEqual([]);
  expect((await agent.job()).cancel).toBe("stop");
  await agent.ends();
  expect(fromBinary(JobSchema, (await agent.job()).spec).trust).toBe(Trust.OUTSIDER);
});

test("a message that comes as the turn ends gets a turn, and an agent that ignores a cancel is restarted", async () => {
  const agent = await startAgent();
  await agent.begins();
  await agent.steer("Also this.");
  expect(await agent.prints(text("Done."), agent.endTurn())).toMatchObject([{ method: "session/prompt" }]);
  await agent.steer("And that.");
  expect(await agent.prints(text("On it."))).toMatchObject([{ method: "session/cancel" }]);
  agent.rig.clock.now += 31_000;
  await agent.prints();
  expect((await agent.job()).cancel).toBe("stop");
  await agent.ends();
  await agent.greets({ sessionCapabilities: { resume: {} } });
  const [{ params }] = await agent.prints(agent.reply({}));
  expect(params.prompt[0].text).toMatch(
    /earlier[\s\S]*Fix it\.[\s\S]*Also this\.[\s\S]*is new\.\]\n\n\[Message from the owner\]\nAnd that\.$/,
  );
});

test("bad messages are refused or skipped, and the work goes on", async () => {
  const agent = await startAgent();
  await agent.begins();
  const answers = await agent.prints(
    "Starting up...",
    "[]",
    '{"jsonrpc":"2.0","id":7,"method":"session/request_permission","params":{"pin":[masked]}}',
    `{"id":"big","method":"x","params":"${"x".repeat(MAX_LINE_BYTES)}"}`,
    { id: 8, method: "fs/read_text_file", params: { path: "notes.txt" } },
    { id: 9, method: "session/request_permission", params: 5 },
    { id: 99, result: { stopReason: "end_turn" } },
    { method: "session/update", params: null },
    `{"method":"session/update","params":{"sessionId":"s","update":{"sessionUpdate":"tool_call","toolCallId":"d","title":"deep","rawInput":${"[".repeat(50_000)}${"]".repeat(50_000)}}}}`,
  );
  expect(answers.map(({ id, error }) => [id, error.code])).toEqual([
    [7, -32700],
    ["big", -32700],
    [8, -32601],
    [9, -32602],
  ]);
  await agent.prints(text("Fine."), agent.endTurn());
  expect(await agent.task()).toMatchObject({ state: "done", note: "Fine." });
});

test.each([
  [
    "needs a key",
    (agent) => agent.prints(agent.error(-32000, "Authentication required")),
    /secret set ANTHROPIC_API_KEY --host api.anthropic.com/,
  ],
  [
    "runs out of tokens",
    (agent) => agent.prints(text("Half"), agent.endTurn("max_tokens")),
    /limit of tokens[\s\S]*Half/,
  ],
  [
    "ends its turn on a model's error, as Codex does,",
    (agent) =>
      agent.prints(
        update({ sessionUpdate: "session_info_update", _meta: { codex: { threadStatus: { type: "systemError" } } } }),
        text("unexpected status 401"),
        agent.endTurn(),
      ),
    /model call failed[\s\S]*secret set[\s\S]*status 401/,
  ],
  [
    "garbles its answer",
    (agent) => agent.prints('{"id":3,"result":{"stop'),
    /answer to session\/prompt was not JSON-RPC/,
  ],
  ...(process.env.THOROUGH
    ? [["floods the log", (agent) => agent.prints(...Array(5001).fill(tool({ status: "completed" }))), /10000 steps/]]
    : []),
  [
    "may have missed a message",
    async (agent) => {
      await agent.prints(permission(1));
      await agent.rig.store.db.updateTable("jobs").set({ state: "lost" }).where("kind", "=", "input").execute();
      await agent.prints();
    },
    /wasn't sent again/,
  ],
  [
    "is older than a restore",
    (agent) => agent.rig.store.transact(withdrawOpenJobs).then(() => agent.prints()),
    /restored from a backup/,
  ],
])("an agent that %s is stopped, and its task fails with the cause", async (_name, act, cause) => {
  const agent = await startAgent();
  await agent.begins();
  await act(agent);
  expect((await agent.job()).cancel).toBe("stop");
  expect(await agent.ends()).toEqual([]);
  expect(await agent.task()).toMatchObject({ state: "failed", note: expect.stringMatching(cause) });
});

test("a command that never greets fails its task, but not for the time that its machine was away", async () => {
  const agent = await startAgent();
  await agent.receives();
  await agent.prints("Welcome! Type a prompt:");
  agent.rig.clock.now += 600_000;
  await agent.rig.store.db.updateTable("machines").set({ presenceAt: agent.rig.clock.now }).execute();
  await agent.prints();
  expect((await agent.job()).endedAt).toBeNull();
  agent.rig.clock.now += 600_000;
  await agent.prints();
  await agent.prints();
  expect((await agent.task()).note).toMatch(/didn't answer initialize[\s\S]*Type a prompt/);
});

test("lines are whole however the output is cut, and one that lost its middle is marked", () => {
  const lines = new Lines(0);
  const bytes = Buffer.from("é1\r\n\né2\nrest");
  expect([...bytes].flatMap((byte, at) => lines.push(at, Uint8Array.of(byte))).map(({ text }) => text)).toEqual([
    "é1",
    "é2",
  ]);
  expect(lines.settled).toBe(bytes.length - 4);
  expect(lines.push(100, Buffer.from("end\nnext\n"))).toEqual([
    { text: "rest", isCut: true },
    { text: "next", isCut: false },
  ]);
});

test.each([{ agent: "a", command: "b" }, { agent: "a", model: "m" }, { permissions: "ask" }])(
  "the preset %j is refused",
  (preset) => {
    expect(Preset.safeParse(preset).success).toBe(false);
  },
);

test("the Watchdog finds nothing wrong with an agent that repeats itself and is then silent for hours", async () => {
  const agent = await startAgent();
  await agent.begins();
  await agent.prints(...Array(20).fill(tool({ status: "completed" })));
  const cap = { usd: 1, tokens: 1 };
  const now = agent.rig.clock.now + 5 * 3_600_000;
  const sight = { db: agent.rig.store.db, now, callsAtOnce: 4, caps: { task: cap, day: cap } };
  for (const check of [unreadEvents, endlessSleep, brokenLogs, conduct, silentJobs])
    expect(await check(sight)).toEqual([]);
});
