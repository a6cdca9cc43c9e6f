import { dayIn, timeIn, weekdayIn } from "../../../common/zoned-time.ts";
import { itemsWanted } from "../../loop/lists.ts";
import type { Role } from "../../loop/role.ts";
import { infoOf, listMachines } from "../../machines/machines.ts";
import { searchHistory } from "../../memory/history.ts";
import { notesFact } from "../../memory/notes.ts";
import { isSharedRouter } from "../../store/ids.ts";
import { ownersZone } from "../../store/time-zone.ts";
import { BUILT_IN_PRESETS } from "../../tasks/presets.ts";
import { asData } from "../../threads/as-data.ts";
import { announce } from "../../threads/notices.ts";
import { MAIN_THREAD, ownersChat } from "../../threads/threads.ts";
import { readInbox } from "../../triggers/inbox.ts";
import { MAX_FOUND, recallTool } from "../recall.ts";
import { afterTurn } from "./answering.ts";
import { cancel } from "./cancel.ts";
import { delegateTool } from "./delegate.ts";
import { onFailure } from "./failures.ts";
import { machines } from "./machines.ts";
import { note } from "./note.ts";
import { agentsFact, handOffTool, type ListedAgents } from "./other-agents.ts";
import { partialReply } from "./partial-reply.ts";
import { presetsFact } from "./presets.ts";
import { projectsFact } from "./projects.ts";
import { ABOUT_OUTSIDERS, OWNERS_FACT, ROUTER_PROMPT, SHARED_FACT, SOURCES_PROMPT } from "./prompt.ts";
import { reply } from "./reply.ts";
import { review } from "./review.ts";
import { steer } from "./steer.ts";
import { reviewsFact, taskLines, tasks } from "./tasks.ts";
import { timer, timersFact } from "./timer.ts";

const MACHINES_IN_FACTS = 20;

const recall = recallTool(
  "Search your log, past tasks and threads by words, or read an event from an offset.",
  async (db, query, session) => {
    const zone = await ownersZone(db);
    // A past message may be anybody's, so each is quoted as data.
    return (await searchHistory(db, query, MAX_FOUND, isSharedRouter(session) ? session : undefined)).map(
      ({ kind, id, at, about, snippet }) =>
        asData("outsider", `${kind === "task" ? "Task" : "Thread"} ${id}, ${dayIn(at, zone)}, ${about}: ${snippet}`),
    );
  },
);

export function routerRole(
  engine: Pick<Role, "model" | "context">,
  presets = new Map(Object.entries(BUILT_IN_PRESETS)),
  hasSources = false,
  agents: ListedAgents = {},
): Role {
  const handOff = Object.keys(agents).length > 0 ? [handOffTool(agents)] : [];
  const role: Role = {
    prompt: hasSources ? `${ROUTER_PROMPT}\n\n${SOURCES_PROMPT}` : ROUTER_PROMPT,
    tools: [delegateTool(presets), steer, cancel, review, reply, tasks, machines, note, recall, timer, ...handOff],
    ...engine,
    async facts(db, session, now) {
      const paired = await listMachines(db);
      const presence = paired.map(
        (machine) =>
          `${machine.name} (${machine.linkId ? "online" : "offline"}${infoOf(machine).paused ? ", paused" : ""}${machine.policyProblem ? ", policy broken: jobs wait" : ""})`,
      );
      const more = presence.length > MACHINES_IN_FACTS ? " and more" : "";
      const zone = await ownersZone(db);
      const isShared = isSharedRouter(session);
      const chat = isShared ? undefined : await ownersChat(db);
      return {
        time: `Time: ${timeIn(now, zone)} ${weekdayIn(now, zone)}, ${zone}`,
        machines: `Machines: ${presence.slice(0, MACHINES_IN_FACTS).join(", ") || "none paired"}${more}`,
        projects: await projectsFact(db, paired.slice(0, MACHINES_IN_FACTS)),
        tasks: `Open tasks: ${(await taskLines(db, session, "open")).join("; ") || "none"}`,
        agents: await agentsFact(db, session, agents),
        reviews: await reviewsFact(db, session),
        presets: await presetsFact(db, presets, isShared),
        notes: await notesFact(db, isShared ? "shared" : "all"),
        timers: await timersFact(db, session),
        chat: chat ? `The owner's own chat: ${chat}` : "",
        audience: isShared ? SHARED_FACT : hasSources ? OWNERS_FACT : "",
        outsiders: isShared && !hasSources ? ABOUT_OUTSIDERS : "",
      };
    },
    async pinned(db, session, through) {
      const owed = (await readInbox(db, { session, read: through })).filter(({ answered }) => !answered);
      const entries = owed.map(({ seq, shown }) => ({ seq, text: shown }));
      return [{ title: "Still to be answered", entries }];
    },
    partialReplyOf: (session) => (isSharedRouter(session) ? undefined : partialReply),
    isAnswer: (tool) => tool === "reply",
    async wanted(db, session, read) {
      // With several messages in the batch, code can't tell which one an answer is for.
      const [only, ...others] = (await readInbox(db, { session, read })).filter(({ answered }) => !answered);
      return only?.kind === "message" && only.message && !only.touchedTask && others.length === 0
        ? itemsWanted(only.message, true)
        : undefined;
    },
    onRecovery: async () => {},
    tell: (tx, _session, text) => announce(tx, MAIN_THREAD, text),
    afterTurn,
    onFailure: (tx, session, failure) => onFailure(tx, role, session, failure),
  };
  return role;
}
