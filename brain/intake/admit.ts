/**
 * The only entry point for a trigger: it is stored once, judged and routed. Its source acknowledges it after the
 * commit.
 */

import { commandNotes } from "../plugins/skills.ts";
import { ROUTER_SESSION } from "../sessions/sessions.ts";
import type { Tx } from "../store/store.ts";
import type { Outcome } from "../store/tables.ts";
import { post } from "../threads/outbox.ts";
import { groupOf, sharedRouterFor } from "../threads/routers.ts";
import { hearThread, recordMessage } from "../threads/threads.ts";
import { claimAttachments, describeAttachments, insertAttachment } from "../triggers/attachments.ts";
import { isBacklogFull } from "../triggers/candidates.ts";
import { type Facts, isPersons, judge, type Ruling, trustOf } from "../triggers/gate.ts";
import { requireRoomInInbox, tellRouter } from "../triggers/inbox.ts";
import { overLimit } from "../triggers/rate-limit.ts";
import {
  type Incoming,
  knownTrigger,
  placeNotes,
  recordTrigger,
  type Source,
  triggerText,
} from "../triggers/triggers.ts";
import { carryOut, ownerCommandIn } from "./owner-commands.ts";
import { passOn, recipientsOf } from "./pass-through.ts";
import { subscribeByHint } from "./subscribing.ts";

const FIRST_OUTCOMES = { ignored: "ignored", candidate: "held", router: "waiting", workers: "passed" } as const;
const NO_ROOM: Ruling = { route: "ignored", why: "Too many candidates are waiting." };

/**
 * Returns the trigger's id. If `refusal` is given, a trigger that would go to a model is answered with that instead.
 */
export async function admit(tx: Tx, source: Source, incoming: Incoming, refusal?: string): Promise<string> {
  const {
    id: sourceId,
    thread: threadId,
    text: own,
    context,
    carried: _carried,
    unpacked,
    isLobby,
    isMute,
    address,
    task,
    extras = {},
    ...given
  } = incoming;
  const known = await knownTrigger(tx.db, source.name, sourceId);
  if (known) return known;
  if (task) await subscribeByHint(tx, task, threadId);

  const { rules } = source;
  const sendersTrust = trustOf(rules, given.sender);
  const mayCommand = sendersTrust === "owner" && isPersons(given) && source.style !== "letter";
  const command = mayCommand ? ownerCommandIn(own) : undefined;
  // A command has the owner's authority, so any outsider's content that came with it is dropped.
  const extra = command && unpacked?.isOutsiders ? undefined : unpacked;
  const ownTrust = extra?.isOutsiders ? "outsider" : sendersTrust;
  const subscribers = given.veto ? [] : await recipientsOf(tx.db, threadId, ownTrust);
  // A task can't move, so a message for another folder goes to the Router.
  const recipients = subscribers.filter(({ folder }) => !extras.folder || folder === extras.folder);
  const followed = recipients[0] && (recipients[0].endedAt === null ? "open" : "ended");
  const facts: Facts = { ...given, followed };
  const style = isMute ? "mute" : source.style;
  const isPrivate = sendersTrust === "owner" && facts.group === undefined;
  const audience = facts.group ? `${source.name}:${facts.group}` : style === "mute" ? source.name : groupOf(threadId);
  const trustWithContext = context && trustOf(rules, context.sender) !== "owner" ? "outsider" : ownTrust;
  const judged = judge(rules, command ? { ...facts, isAddressed: true } : facts);
  const hasNoRoom =
    judged.route === "candidate" &&
    (await isBacklogFull(tx.db, source.name, isPrivate ? null : audience, trustWithContext));
  const ruling = hasNoRoom ? NO_ROOM : await withinRate(tx, source, threadId, judged, facts);
  const { route } = ruling;

  const about = !command && (route === "router" || route === "candidate") ? context : undefined;
  const trust = about ? trustWithContext : ownTrust;
  const text = [own, extra?.text, about?.text].filter(Boolean).join("\n\n");
  const outcome: Outcome = route !== "ignored" && (command || refusal) ? "replied" : FIRST_OUTCOMES[route];
  const why = route !== "ignored" && command ? "It is a command of the owner's, matched in code." : ruling.why;
  const trigger = await recordTrigger(tx, {
    source: source.name,
    sourceId,
    threadId,
    trust,
    text,
    facts,
    route,
    outcome,
    why,
    folder: extras.folder,
    machine: extras.folder && extras.machine,
  });
  if (route === "ignored") return trigger.id;
  const attachments = [...(extras.attachments ?? [])];
  await claimAttachments(tx, trigger.id, attachments, extras.uploader);
  for (const { name, bytes } of extra?.files ?? [])
    attachments.push(await insertAttachment(tx, name, bytes, trigger.id));

  const isOwners = style === "mute" || isPrivate;
  const router = isPrivate ? ROUTER_SESSION : await sharedRouterFor(tx, audience, threadId, source.routers);
  await hearThread(tx, { id: threadId, source: source.name, style, isOwners, isLobby, address, router });
  if (outcome === "waiting") await requireRoomInInbox(tx.db, source.name, router, trust);
  await recordMessage(tx, threadId, "user", trigger.text, attachments);
  if (command) await carryOut(tx, command, trigger, isOwners);
  else if (refusal) await post(tx, threadId, refusal);
  else if (route === "workers") await passOn(tx, recipients, trigger);
  else if (route === "router") {
    const item = { kind: isPersons(facts) ? "message" : "event", threadId, trust, triggerId: trigger.id } as const;
    const notes = [...placeNotes(extras), ...(await describeAttachments(tx.db, attachments))];
    if (trust === "owner") notes.push(...(await commandNotes(tx.db, trigger.text)));
    await tellRouter(tx, { ...item, shown: [triggerText(trigger), ...notes].join("\n\n") });
  }
  return trigger.id;
}

async function withinRate(tx: Tx, source: Source, threadId: string, ruling: Ruling, facts: Facts): Promise<Ruling> {
  if (ruling.route === "ignored" || source.style === "direct") return ruling;
  const trust = trustOf(source.rules, facts.sender);
  const why = await overLimit(tx, { source: source.name, threadId, trust, kind: facts.kind });
  return why ? { route: "ignored", why } : ruling;
}
