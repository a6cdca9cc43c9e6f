import { randomBytes } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { addMachine, ask, inWorld, runJob } from "./direct.ts";
import { compare, inTurns, timed } from "./figures.ts";
import { startSsh } from "./ssh.ts";

const MIB = 32;

const rateOf = (open) => async () => {
  let bytes = 0;
  const ms = await timed(async () => {
    for await (const chunk of await open()) bytes += chunk.length;
  });
  if (bytes !== MIB << 20) throw new Error(`${bytes} bytes came.`);
  return (1000 * MIB) / ms;
};

export const output = () =>
  inWorld({}, async (world) => {
    const file = join((await addMachine(world, "laptop")).workspace, "data");
    writeFileSync(file, randomBytes(MIB << 20));
    const { id } = await runJob(world, "laptop", "cat data");
    const ssh = await startSsh(world.server.root);
    const contenders = {
      "`ssh cat`": rateOf(() => ssh.stream(`cat ${file}`)),
      "a job's output": rateOf(() => ask(world, `/v1/jobs/${id}/output`)),
    };
    compare(await inTurns(contenders, { turns: 20, warmUp: 2 }).finally(ssh.close), "MiB/s", 0);
  });
