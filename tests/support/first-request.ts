import { execFileSync } from "node:child_process";
import { getEncoding } from "js-tiktoken";
import { done, plainRouter } from "./scripts.ts";
import { makeWorld } from "./world.ts";

/** The o200k tokens of each role's first messages and tools, for a task in a repository. */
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
    const count = ({ messages, tools }) => encoding.encode(JSON.stringify([messages, tools])).length;
    return Object.fromEntries(
      world.model.requests.filter(({ turn }) => turn === 0).map(({ role, body }) => [role, count(body)]),
    );
  } finally {
    await world.close();
  }
}
