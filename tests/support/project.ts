/** A world whose one machine has projects in it, and whose Workers do what each test's messages say. */
import { execFileSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { done } from "./scripts.ts";
import { calls, startWorld } from "./test-world.ts";

/**
 * `setUp` is a shell script that the owner runs in the workspace. `toml` is the brain's farhand.toml. The Router makes
 * the call that a message spells out in JSON.
 */
export async function startProject(setUp = "", { toml = "", machine = {}, ...options } = {}) {
  const scripts = new Map();
  function script(request) {
    if (request.role === "worker") {
      const reply = scripts.get(/\[Task: (\w+)\]/.exec(request.transcript)[1])[request.turn] ?? done();
      return typeof reply === "function" ? reply(request) : reply;
    }
    const told = [...request.news.matchAll(/\[Message from the owner in thread \S+\]\n(\[.*)/g)];
    return told.length > 0 ? calls(...told.map(([, call]) => JSON.parse(call))) : { text: "" };
  }
  const world = await startWorld({ script, toml, ...options });
  const laptop = await world.addMachine("laptop", { run: false, ...machine });
  const settings = "[user]\nname = Owner\nemail = owner@example.invalid\n[init]\ndefaultBranch = main\n";
  writeFileSync(join(laptop.userHome, ".gitconfig"), settings);
  const sh = (line, folder = ".") =>
    execFileSync("bash", ["--norc", "-ec", line], {
      cwd: join(laptop.workspace, folder),
      env: laptop.env,
      stdio: "pipe",
    }).toString();
  sh(setUp);
  await laptop.startDaemon();

  const project = {
    world,
    laptop,
    sh,
    tell: (tool, args) => world.say(JSON.stringify([tool, args])),
    /** Delegates to a Worker with these replies, after which it reports done. */
    async begin(fields, ...replies) {
      const title = `work${scripts.size}`;
      scripts.set(title, replies);
      const message = await project.tell("delegate", { title, brief: "Do it.", ...fields });
      const requests = () =>
        world.model.requests.filter(
          ({ role, transcript }) => role === "worker" && transcript.includes(`[Task: ${title}]`),
        );
      const task = {
        requests,
        news: () => requests().map(({ news }) => news),
        view: async () => (await world.tasks()).find((task) => task.title === title),
        cli: async (command, ...args) => world.farhand("task", command, (await task.view()).id, ...args),
        async ended() {
          expect(await world.outcome(message)).toBe("settled");
          return task;
        },
      };
      return task;
    },
    run: async (fields, ...replies) => (await project.begin(fields, ...replies)).ended(),
  };
  return project;
}
