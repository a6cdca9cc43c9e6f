/** Runs a past step again, with another instruction or model. */
import type { ForkPoint } from "../sessions/copy.ts";
import { copyLog } from "../sessions/copy.ts";
import { readWindow } from "../sessions/log.ts";
import { append, createSession, getSession, type Session, setSessionState } from "../sessions/sessions.ts";
import { newId } from "../store/ids.ts";
import { Rejection } from "../store/rejection.ts";
import type { Db, Store } from "../store/store.ts";
import { hashOf, project, turnsOf } from "./project.ts";
import { rebuildStep, viewOf } from "./rebuild.ts";
import { logSetup, type Role } from "./role.ts";

export async function forkPointAt(db: Db, parent: Session, step: number) {
  const { event, window, start } = await rebuildStep(db, parent, step);
  const own = viewOf(event);
  const setup = window.findLast((earlier) => earlier.kind === "setup");
  if (!own || !setup) throw new Rejection("invalid", `Step ${step} is a summary. Fork from a reply.`);
  // A continuation is forked from the reply that it continues, which read the same events.
  const { read, facts, clip, lacksRecall } = turnsOf(window).find(({ read }) => read === own.read) ?? own;
  const before = window.filter(({ seq }) => seq <= read);
  const point: ForkPoint = {
    parent,
    step,
    read,
    windowAfter: start,
    readBefore: turnsOf(before).at(-1)?.read ?? start,
  };
  return { point, setup, view: { read, facts, clip, lacksRecall } };
}

/**
 * Runs a trial: a fork of one step whose tool calls don't run, saved as a separate, ended session. It uses the prompt
 * and tools of the original step, so that only the requested change differs.
 */
export async function runTrial(
  store: Store,
  role: Role,
  parent: Session,
  step: number,
  change: { instruction?: string; model?: string },
  signal: AbortSignal,
): Promise<string> {
  const {
    point,
    setup: { prompt, tools },
    view,
  } = await forkPointAt(store.db, parent, step);
  const setup = { kind: "setup", prompt, tools } as const;
  const id = newId("trial");
  await store.transact(async (tx) => {
    await createSession(tx, id, parent.role, "paused");
    await copyLog(tx, id, point, change.model);
    if (change.instruction) {
      view.read = await append(
        tx,
        id,
        { kind: "input", source: "steer", text: `[Message from the owner]\n${change.instruction}` },
        "passive",
      );
    }
    await setSessionState(tx, id, "ended");
  });
  const session = await getSession(store.db, id);
  const window = await readWindow(store.db, session);
  const request = project(window, setup, view);
  const { passedOver: _, ...reply } = await role.model(request, signal, {
    session: id,
    purpose: "trial",
    model: session.model,
  });
  await store.transact(async (tx) => {
    await logSetup(tx, id, window, setup);
    const seq = await append(tx, id, { kind: "reply", ...view, requestHash: hashOf(request), ...reply }, "passive");
    for (const [index] of reply.blocks.filter(({ type }) => type === "call").entries()) {
      await append(
        tx,
        id,
        { kind: "result", call: { reply: seq, index }, text: "Not run: this is a trial.", isError: false },
        "passive",
      );
    }
  });
  return id;
}
