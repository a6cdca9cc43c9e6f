/** The product with none of the tests' relays in the way. */
import { once } from "node:events";
import { Agent, request } from "node:http";
import { json } from "node:stream/consumers";
import { setPolicy } from "../support/approvals.ts";
import { until } from "../support/programs.ts";
import { makeWorld, TOKEN } from "../support/world.ts";

const agent = new Agent({ keepAlive: true });

export async function ask(world, path, body = undefined) {
  const options = { method: body ? "POST" : "GET", agent, headers: { authorization: `Bearer ${TOKEN}` } };
  const sending = request(`http://127.0.0.1:${world.ports.http}${path}`, options).end(JSON.stringify(body));
  const [response] = await once(sending, "response");
  if (response.statusCode >= 300) throw new Error(`${path} gave ${JSON.stringify(await json(response))}`);
  return response;
}

export async function runJob(world, machine, command, fields = {}) {
  const job = await json(await ask(world, "/v1/jobs?wait=120", { machine, command, ...fields }));
  if (job.exitCode !== 0) throw new Error(`The job failed: ${JSON.stringify(job)}`);
  return job;
}

export async function addMachine(world, name, { unconfined = false, env = {} } = {}) {
  const pairArgs = unconfined ? ["--allow-unconfined"] : [];
  const machine = await world.addMachine(name, { run: false, env, pairArgs, install: world.build?.install });
  if (unconfined) setPolicy(machine, { profile: "full" });
  machine.start("farhand-daemon", ["run"]);
  await until(() => world.isOnline(name));
  return machine;
}

/** Like `Promise.all`, but a failure waits for the others, so that each ends its programs. */
export const together = (runs) => Promise.allSettled(runs).then(() => Promise.all(runs));

/** With a `build`, the brain and the machines of `addMachine` run that build's programs. */
export async function inWorld({ build = undefined, ...options }, work) {
  const world = Object.assign(await makeWorld({ install: build?.install, ...options }), { build });
  try {
    await world.startBrain();
    const result = await work(world);
    if (world.model?.rejected.length) throw new Error(world.model.rejected[0]);
    return result;
  } finally {
    await world.close();
  }
}
