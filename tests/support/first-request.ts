import { execFileSync } from "node:child_process";
import { getEncoding } from "js-tiktoken";
import { done, plainRouter } from "./scripts.ts";
import { makeWorld } from "./world.ts";

/** What is said of the project itself: the Worker's bearings below their heading, and the Router's list of projects. */
const PROJECTS_OWN_FACTS = /(?<=\[Your folder as you start\.[^\]]*\])(\n.+)+|^\[Projects\. .*\]$/gm;

/** The o200k tokens of each role's first messages and tools, for a task in a repository, without the project's own facts. */
export async function firstRequestTokens() {
  const script = (request) => (request.role === "router" ? plainRouter(request, { folder: "shop" }) : done());
  const world = await makeWorld({ script });
  try {
    await world.startBrain();
    const { workspace: cwd, env } = await world.addMachine("laptop", { layout: { home: ".local/share/farhand" } });
    const repository =
      "git init -q shop; git -C shop -c user.name=O -c user.email=o@example.invalid commit -qm first --allow-empty";
    execFileSync("sh", ["-ec", repository], { cwd, env });
    await world.outcome(await world.say("run the tests in shop and fix what fails"));
    const encoding = getEncoding("o200k_base");
    const withoutFacts = (_key, value) => (typeof value === "string" ? value.replace(PROJECTS_OWN_FACTS, "") : value);
    const count = ({ messages, tools }) => encoding.encode(JSON.stringify([messages, tools], withoutFacts)).length;
    return Object.fromEntries(
      world.model.requests.filter(({ turn }) => turn === 0).map(({ role, body }) => [role, count(body)]),
    );
  } finally {
    await world.close();
  }
}
