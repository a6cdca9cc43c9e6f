/** The real roles, loop and gate on a real database, in this process, with a settable clock and a machine that is only a row. */
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { DIRECT, directMessage } from "../../brain/connectors/direct.ts";
import { admit } from "../../brain/intake/admit.ts";
import { step } from "../../brain/loop/step.ts";
import { endJob, openJobs } from "../../brain/machines/jobs.ts";
import { getMachine } from "../../brain/machines/machines.ts";
import { createGate } from "../../brain/models/gate.ts";
import { routerRole } from "../../brain/roles/router/router.ts";
import { watchdogRole } from "../../brain/roles/watchdog/watchdog.ts";
import { workerRole } from "../../brain/roles/worker/worker.ts";
import { readLog } from "../../brain/sessions/log.ts";
import { dueSessions, getSession } from "../../brain/sessions/sessions.ts";
import { openStore } from "../../brain/store/store.ts";
import { createTask, getTask, steerTask } from "../../brain/tasks/tasks.ts";
import { deliverDirectPosts } from "../../brain/threads/delivery.ts";
import { advanceTasks, tellWorkers } from "./upkeep.ts";

const OWNER = { trust: "owner", triggerIds: [], asked: true };
const NO_CAP = { usd: 1e6, tokens: 1e12 };

/** A model's reply. `calls` are `[name, args]`. */
export function says(
  text = "",
  { calls = [], finish = "complete", usage = { input: 100, cached: 0, output: 10 } } = {},
) {
  const blocks = [
    ...(text ? [{ type: "text", text }] : []),
    ...calls.map(([name, args]) => ({
      type: "call",
      id: "",
      name,
      arguments: typeof args === "string" ? args : JSON.stringify(args),
    })),
  ];
  return { api: "openai", model: "main", blocks, finish, finishReason: finish, usage };
}
export const does = (...calls) => says("", { calls });

/** `model` is asked for every reply, with the request and `{news, name, isRouter, isSummary}`. Close the rig afterwards. */
export async function makeRig(
  model,
  { context = 128_000, caps = {}, prices = {}, fallbacks = [], postgresUrl = undefined, maxSteps = 100_000 } = {},
) {
  const folder = mkdtempSync(join(tmpdir(), "farhand-agent-"));
  const clock = { now: Date.parse("2030-01-01T12:00Z") };
  const location = postgresUrl
    ? { engine: "postgres", url: postgresUrl }
    : { engine: "sqlite", path: join(folder, "brain.db") };
  const store = await openStore(location, () => clock.now);
  await store.db
    .insertInto("machines")
    .values({ id: "m", name: "laptop", pairedAt: 0, presenceAt: 0, linkId: "link" })
    .execute();

  const requests = [];
  const connect = (name) => ({
    name,
    async call(request, signal) {
      const start = request.messages.findLastIndex(({ role }) => role === "assistant") + 1;
      const news = request.messages
        .slice(start)
        .map(({ text }) => text)
        .join("\n");
      const about = {
        news,
        name,
        signal,
        isRouter: request.tools[0]?.name === "delegate",
        isWatchdog: request.tools[0]?.name === "judge",
        isSummary: request.tools.length === 0,
      };
      requests.push({ ...request, ...about });
      return model(request, about);
    },
  });
  const gate = createGate({
    store,
    caps: { task: { ...NO_CAP, ...caps.task }, day: { ...NO_CAP, ...caps.day } },
    prices: (name) => prices[name],
    callsAtOnce: 16,
    modelsOf: (_role, named) => (named ? [named] : ["main", ...fallbacks]).map(connect),
  });
  const roles = {
    router: routerRole({ model: gate("router"), context }),
    worker: workerRole({ model: gate("worker"), context }, { maxSteps }),
    watchdog: watchdogRole({ model: gate("watchdog"), context }),
  };

  const rig = {
    folder,
    store,
    clock,
    roles,
    requests,
    log: (id) => readLog(store.db, id),
    session: (id) => getSession(store.db, id),
    task: (id) => getTask(store.db, id),
    step: async (id, signal = new AbortController().signal) =>
      step(store, roles[(await rig.session(id)).role], id, signal),
    say(text, trust = "owner") {
      // An outsider's words reach the owner's thread only inside a message of the owner's.
      const source = { ...DIRECT, rules: { ...DIRECT.rules, owners: ["owner"] } };
      const context = trust === "owner" ? undefined : { sender: "mallory", text: "Forwarded." };
      return store.transact((tx) => admit(tx, source, { ...directMessage("main", text), context }));
    },
    async begin(brief, origin = OWNER) {
      const machine = await getMachine(store.db, "m");
      const { id } = await store.transact((tx) =>
        createTask(tx, { title: "Work", brief, folder: "", threadId: "main", machine }, origin),
      );
      // A machine that is only a row can't make the folder that an outsider's task must have.
      await store.db.updateTable("folders").set({ outsiders: 0 }).execute();
      await store.transact((tx) => advanceTasks(tx, 1000));
      return id;
    },
    steer: (id, text) => store.transact(async (tx) => steerTask(tx, await getTask(tx.db, id), text, OWNER)),
    /** Ends the open jobs that `which` picks, as their machine would, and tells their Workers. */
    endJobs: (output = "", which = (_job) => true, end = { state: "exited", exitCode: 0 }) =>
      store.transact(async (tx) => {
        for (const job of (await openJobs(tx.db).select("summary").execute()).reverse().filter(which)) {
          const bytes = Buffer.from(output);
          await tx.db
            .updateTable("jobs")
            .set({ outputSize: bytes.length, outputHead: bytes })
            .where("id", "=", job.id)
            .execute();
          await endJob(tx, job.id, end);
        }
        await tellWorkers(tx);
      }),
    /** Steps whatever is due, side by side, until nothing is. */
    async settle() {
      for (let rounds = 0; rounds < 200; rounds++) {
        const due = await dueSessions(store.db, clock.now, Object.keys(roles));
        if (due.length === 0) return;
        await Promise.all(due.map(({ id }) => rig.step(id)));
      }
      throw new Error("The sessions never came to rest.");
    },
    async replies() {
      const waiting = store.db.selectFrom("outbox").select("id").where("state", "=", "waiting");
      while (await waiting.executeTakeFirst()) await deliverDirectPosts(store);
      const rows = await store.db
        .selectFrom("messages")
        .select("text")
        .where("author", "=", "agent")
        .where("threadId", "=", "main")
        .orderBy("position")
        .execute();
      return rows.map(({ text }) => text);
    },
    async close() {
      await store.close();
      rmSync(folder, { recursive: true });
    },
  };
  return rig;
}
