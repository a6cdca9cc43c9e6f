/** One brain and one machine for the tests of the clients, with a model that does what a message says. */
import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { createServer, request } from "node:http";
import { join } from "node:path";
import { setPolicy } from "./approvals.ts";
import { done, heardBy, start, untilFile } from "./scripts.ts";
import { calls } from "./test-world.ts";
import { makeWorld } from "./world.ts";

const report = (status, text) => calls(["report", { status, text }]);

const WORK = {
  ask: () => [report("question", "Which colour?"), done("Chose green.")],
  fail: () => [report("failed", "It broke.")],
  await: (file) => [start(untilFile(file)), done("All done.")],
  unconfined: () => [start("echo free", { profile: "full" }), done("All done.")],
  write: (path) => [
    start(`echo written > ${path}`),
    calls(["use", { tool: "send", args: { path } }]),
    done("Wrote it."),
  ],
};

/** "Work: KIND WORD" starts a task of that kind, as does the docs' request for a file. Anything else is repeated. */
function script(request) {
  if (request.role === "worker") {
    const [, kind, word] = /Work: (\w+) ?(\S*)/.exec(request.transcript);
    return WORK[kind](word)[request.turn];
  }
  const heard = heardBy(request).at(-1);
  if (!heard) return { text: "" };
  const [text] = heard.text.replace(/^Write (\S+) in shop.*/, "Work: write $1").split("\n");
  if (!text.startsWith("Work:")) return calls(["reply", { text: `Heard: ${text}`, thread: heard.thread }]);
  const task = { title: "Work", brief: text, ...(text.includes("write") && { folder: "shop" }) };
  return calls(["delegate", task], ["reply", { text: "On it." }]);
}

export async function startClientWorld() {
  const world = await makeWorld({ script });
  await world.startBrain();
  const laptop = await world.addMachine("laptop", { pairArgs: ["--approvals", "brain"], run: false });
  setPolicy(laptop, { brain_approves_unconfined: true });
  await laptop.startDaemon();
  const identity = "git config user.name Owner && git config user.email owner@example.invalid";
  const setUp = `git init -q shop && cd shop && ${identity} && echo shop > README && git add . && git commit -qm start`;
  execFileSync("sh", ["-c", setUp], { cwd: laptop.workspace, env: laptop.env });

  async function restart() {
    await world.killBrain();
    await world.startBrain();
  }

  // The stage passes requests on to the brain. After /lose-answer, it hangs up once the brain has answered the next.
  let losesAnswer = false;
  const stage = createServer(async (incoming, response) => {
    const { url, method, headers } = incoming;
    if (url === "/restart") await restart();
    if (url === "/lose-answer") losesAnswer = true;
    if (!url.startsWith("/v1/")) return response.end();
    const passed = request(world.url + url, { method, headers, agent: false }, (answer) => {
      if (losesAnswer) for (const side of [answer, response]) side.destroy();
      else answer.pipe(response.writeHead(answer.statusCode, answer.headers));
      losesAnswer = false;
    });
    incoming.pipe(passed).on("error", () => response.destroy());
  });
  await once(stage.listen(0, "127.0.0.1"), "listening");

  return {
    ...{ world, laptop, restart, shop: join(laptop.workspace, "shop") },
    stageUrl: `http://127.0.0.1:${stage.address().port}`,
    async close() {
      stage.close().closeAllConnections();
      await world.close();
    },
  };
}
