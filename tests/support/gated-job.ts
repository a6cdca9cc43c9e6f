import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { until } from "./programs.ts";

let made = 0;

/** A command that counts its runs, prints "before", and goes on to "after" and exit code 7 only when it is let. */
export function gatedCommand({ workspace }) {
  const [count, gate, done] = ["count", "gate", "done"].map((name) => `${name}-${++made}`);
  const has = (name) => existsSync(join(workspace, name));
  return {
    line: `echo before; echo x >> ${count}; until [ -e ${gate} ]; do sleep 0.05; done; echo after; touch ${done}; exit 7`,
    runs: () => (has(count) ? readFileSync(join(workspace, count), "utf8").split("\n").length - 1 : 0),
    async finish() {
      writeFileSync(join(workspace, gate), "");
      await until(() => has(done));
    },
  };
}

/** Posts such a command and, unless its machine is away, waits until it runs. */
export async function startGatedJob(world, machine, { away = false } = {}) {
  const command = gatedCommand(machine);
  const { id } = await world.post("/v1/jobs", { machine: machine.name, command: command.line });
  const view = () => world.get(`/v1/jobs/${id}`);
  if (!away) await until(async () => command.runs() > 0 && (await view()).state === "running");
  const ended = async () => ({
    ...(await world.get(`/v1/jobs/${id}?wait=60`)),
    output: await world.get(`/v1/jobs/${id}/output`),
    runs: command.runs(),
  });
  return { ...command, id, view, ended };
}

export const RAN_ONCE = { state: "exited", exitCode: 7, output: "before\nafter\n", runs: 1 };
