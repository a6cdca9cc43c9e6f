import { once } from "node:events";
import { Agent, createServer, request } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import { until } from "../support/programs.ts";
import { commentBy, GITHUB_ENV, githubToml, sign } from "../support/services/github.ts";
import { makeWorld } from "../support/world.ts";
import { at } from "./figures.ts";

const HOOKS = 1000;
const FLOOD = { hooks: 20_000, atOnce: 32 };
/** GitHub's own payloads are about this long. */
const PADDING = "x".repeat(12_000);

export async function triggers() {
  const github = createServer((_request, response) => response.setHeader("content-type", "application/json").end("[]"));
  await once(github.listen(0, "127.0.0.1"), "listening");
  const toml = githubToml(`http://127.0.0.1:${github.address().port}`, { more: 'mode = "candidate"' });
  const world = await makeWorld({ script: () => ({ text: "" }), toml, env: GITHUB_ENV });
  const agent = new Agent({ keepAlive: true });
  let number = 0;
  async function hook(sender, text) {
    const body = JSON.stringify({ ...commentBy(sender, text, { number: ++number }), padding: PADDING });
    const headers = { "x-github-event": "issue_comment", "x-hub-signature-256": sign(body) };
    const began = performance.now();
    const sent = request({
      host: "127.0.0.1",
      port: world.ports.http,
      path: "/v1/hooks/github",
      method: "POST",
      headers,
      agent,
    });
    const [response] = await once(sent.end(body), "response");
    await once(response.resume(), "end");
    if (response.statusCode !== 202) throw new Error(`The hook answered ${response.statusCode}.`);
    return performance.now() - began;
  }
  async function latency(label, count, pauseMs, send) {
    const times = [];
    for (let index = 0; index < count; index++) times.push(await sleep(pauseMs).then(send));
    console.log(`${label}: median ${at(times, 0.5).toFixed(1)} ms, p99 ${at(times, 0.99).toFixed(1)} ms, of ${count}`);
  }

  try {
    await world.startBrain();
    await Promise.all(Array.from({ length: 100 }, () => hook("alice", "The build is slow today.")));
    await until(async () => (await world.get("/v1/triggers")).items.every(({ outcome }) => outcome === "dropped"));
    console.log(`100 candidates: ${world.model.requests.length} Router calls`);
    await latency("ignored", HOOKS, 5, () => hook("mallory", "@my-agent hello"));
    await latency("for the Router", HOOKS / 2, 100, () => hook("alice", "@my-agent hello"));

    const began = performance.now();
    let left = FLOOD.hooks;
    const sender = async () => {
      while (left-- > 0) await hook("mallory", "@my-agent hello");
    };
    await Promise.all(Array.from({ length: FLOOD.atOnce }, sender));
    console.log(`a flood: ${Math.round((1000 * FLOOD.hooks) / (performance.now() - began))} ignored triggers a second`);
  } finally {
    agent.destroy();
    await world.close();
    github.close();
  }
}
