import type { Role } from "../../loop/role.ts";
import { infoOf, listMachines } from "../../machines/machines.ts";
import type { Model } from "../../models/model.ts";
import { afterTurn, onFailure } from "./answering.ts";
import { cancel } from "./cancel.ts";
import { delegate } from "./delegate.ts";
import { machines } from "./machines.ts";
import { ROUTER_PROMPT } from "./prompt.ts";
import { reply } from "./reply.ts";
import { steer } from "./steer.ts";
import { taskLines, tasks } from "./tasks.ts";

const MACHINES_IN_FACTS = 20;

export function routerRole(model: Model): Role {
  return {
    prompt: ROUTER_PROMPT,
    tools: [delegate, steer, cancel, reply, tasks, machines],
    model,
    async facts(db, _session, now) {
      const presence = (await listMachines(db)).map(
        (machine) =>
          `${machine.name} (${machine.linkId ? "online" : "offline"}${infoOf(machine).paused ? ", paused" : ""})`,
      );
      const more = presence.length > MACHINES_IN_FACTS ? " and more" : "";
      return {
        time: `Time: ${new Date(now).toISOString().slice(0, 16)}Z`,
        machines: `Machines: ${presence.slice(0, MACHINES_IN_FACTS).join(", ") || "none paired"}${more}`,
        tasks: `Open tasks: ${(await taskLines(db, "open")).join("; ") || "none"}`,
      };
    },
    afterTurn,
    onFailure,
  };
}
