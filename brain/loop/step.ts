import { createHash } from "node:crypto";
import { isDeepStrictEqual } from "node:util";
import type { ModelReply } from "../models/model.ts";
import { type Logged, type Setup, textOf } from "../sessions/events.ts";
import { append, getSession, isWoken, readLog, type Session } from "../sessions/sessions.ts";
import type { Store, Tx } from "../store/store.ts";
import { failStep, fruitlessRun, giveUp } from "./failure.ts";
import { changedFacts, project, type View } from "./project.ts";
import type { Role } from "./role.ts";
import { applyCalls } from "./tool.ts";

const CUT = "your reply was cut off by the length limit. Send less at a time.";

/** Reads the log, calls the model once, and commits what follows. A crash anywhere loses at most that one call. */
export async function step(store: Store, role: Role, id: string, signal: AbortSignal): Promise<void> {
  const session = await getSession(store.db, id);
  if (!isWoken(session)) return;
  try {
    const log = (await readLog(store.db, id)).filter(({ seq }) => seq <= session.lastSeq);
    const setup: Setup = { kind: "setup", prompt: role.prompt, tools: role.tools.map(({ spec }) => spec) };
    const view = { read: session.lastSeq, facts: changedFacts(log, await role.facts(store.db, id, store.now())) };
    const request = project(log, setup, view);

    const reply = await role.model(request, signal);

    const requestHash = createHash("sha256").update(JSON.stringify(request)).digest("hex");
    await store.transact((tx) => commit(tx, role, { session, log, setup, view, requestHash, reply }));
  } catch (error) {
    if (!signal.aborted) await store.transact((tx) => failStep(tx, role, session, error));
  }
}

interface Finished {
  /** As it was before the call. */
  session: Session;
  log: Logged[];
  setup: Setup;
  view: View;
  requestHash: string;
  reply: ModelReply;
}

async function commit(tx: Tx, role: Role, { session, log, setup, view, requestHash, reply }: Finished): Promise<void> {
  const { id, readSeq: since } = session;
  const claimed = await tx.db
    .updateTable("sessions")
    .set({ readSeq: view.read, failures: 0 })
    .where("id", "=", id)
    .where("state", "=", "active")
    .where("readSeq", "=", since)
    .returning("id")
    .executeTakeFirst();
  // Another step came first, or the session was paused or ended during the call.
  if (!claimed) return;

  const inForce = log.findLast((event) => event.kind === "setup");
  if (!isDeepStrictEqual(inForce, { ...setup, seq: inForce?.seq })) await append(tx, id, setup, "passive");
  const seq = await append(tx, id, { kind: "reply", ...view, requestHash, ...reply }, "passive");
  const turn = { tx, session: id, since, read: view.read, reply: seq };
  const calls = reply.blocks.filter((block) => block.type === "call");

  switch (reply.finish) {
    case "complete": {
      const continues = await applyCalls(turn, role.tools, calls);
      await role.afterTurn(turn, {
        text: textOf(reply),
        calls: calls.length,
        continues,
        remindedAfter: remindedAfter(log),
      });
      break;
    }
    case "length":
      await applyCalls(turn, role.tools, calls, CUT);
      if (calls.length === 0)
        await append(tx, id, { kind: "input", source: "retry", text: `[Nobody saw that: ${CUT}]` }, "waking");
      break;
    case "filtered":
      await applyCalls(turn, role.tools, calls, "the provider stopped your reply.");
      return giveUp(tx, role, id, `The model's provider stopped its reply (${reply.finishReason}).`);
  }

  const stuck = fruitlessRun([...log, ...(await readLog(tx.db, id, view.read))]);
  if (stuck && isWoken(await getSession(tx.db, id))) await giveUp(tx, role, id, stuck);
}

function remindedAfter(log: Logged[]): string | undefined {
  const last = log.findLast((event) => event.kind === "reply");
  const reminded =
    last && log.some((event) => event.seq > last.seq && event.kind === "input" && event.source === "reminder");
  return reminded ? textOf(last) : undefined;
}
