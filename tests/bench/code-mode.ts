/** One edit and one check in each of 30 files, by scripted Workers. They differ only in how they spread the same calls over turns. */
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { getEncoding } from "js-tiktoken";
import { addMachine, inWorld } from "./direct.ts";
import { sum } from "./figures.ts";

const FILES = Array.from({ length: 30 }, (_, index) => `src/module${String(index).padStart(2, "0")}.js`);
const CALLS_PER_TURN = 32;
const [OLD, NEW] = ['require("./logger")', 'require("./log")'];
const LIST = "grep -rl logger src | sort";

const sourceOf = (path) =>
  `const log = ${OLD};\n\nexports.run = (items) => {\n  log.info("${path}", items.length);\n  return items.filter(Boolean);\n};\n`;
const call = (name, args) => ({ name, args });
const edit = (path) => call("edit", { path, old: OLD, new: NEW });
const check = (path) => call("start", { command: `node --check ${path}` });
const PROGRAM = `const { output } = await tools.start({ command: "${LIST}" });
const failed: string[] = [];
for (const path of output.trim().split("\\n")) {
  await tools.edit({ path, old: '${OLD}', new: '${NEW}' });
  const { exitCode, output } = await tools.start({ command: "node --check " + path });
  if (exitCode !== 0) failed.push(path + ": " + output);
}
return { failed };`;

const pairs = FILES.map((path) => [edit(path), check(path)]);
const listing = [call("start", { command: LIST })];
/** Each is a preset and its turns before the report. None reads a file, and none takes a turn that it could do without. */
const WORKERS = {
  "code, one program": ["code", [[call("run", { code: PROGRAM })]]],
  "standard, a turn for each file": ["standard", [listing, ...pairs]],
  "standard, as many calls as a turn takes": [
    "standard",
    [listing, pairs.flat().slice(0, CALLS_PER_TURN), pairs.flat().slice(CALLS_PER_TURN)],
  ],
  "standard, one shell loop": [
    "standard",
    [
      [
        call("start", {
          command: `for f in $(${LIST}); do sed -i 's|${OLD}|${NEW}|' $f; node --check $f || echo $f; done`,
        }),
      ],
    ],
  ],
};

async function measure([preset, turns]) {
  let next = 0;
  function script({ role, news, transcript }) {
    if (role === "router")
      return news.includes("Message from the owner")
        ? {
            calls: [
              call("delegate", {
                title: "Rename",
                brief: "In src, replace ./logger by ./log, and check each file.",
                folder: "shop",
                place: "in_place",
                preset,
              }),
            ],
          }
        : { text: "" };
    const count = (pattern) => transcript.match(pattern)?.length ?? 0;
    if (count(/job_\w+ submitted/g) > count(/\[Job job_\w+ .* exited/g)) return { text: "" };
    return {
      calls: turns[next++] ?? [call("report", { status: "done", text: "All 30 files are changed, and pass." })],
    };
  }
  return inWorld({ script, env: { FARHAND_TASKS_MAX_STEPS: "200" } }, async (world) => {
    const shop = join((await addMachine(world, "laptop")).workspace, "shop");
    mkdirSync(join(shop, "src"), { recursive: true });
    for (const path of FILES) writeFileSync(join(shop, path), sourceOf(path));
    execFileSync(
      "sh",
      ["-ec", "git init -q; git add .; git -c user.name=O -c user.email=o@example.invalid commit -qm first"],
      { cwd: shop },
    );
    await world.outcome(await world.say("rename the logger"));

    const isChanged = FILES.every(
      (path) => readFileSync(join(shop, path), "utf8") === sourceOf(path).replace(OLD, NEW),
    );
    const failed = (await world.jobs()).filter(({ exitCode }) => exitCode !== 0);
    if (!isChanged || failed.length > 0 || (await world.tasks())[0].state !== "done")
      throw new Error("The work wasn't done.");
    const encoding = getEncoding("o200k_base");
    const requests = world.model.requests.filter(({ role }) => role === "worker");
    const tokens = requests.map(({ body }) => encoding.encode(JSON.stringify([body.messages, body.tools])).length);
    return { calls: requests.length, tokens: sum(tokens), first: tokens[0] };
  });
}

export async function codeMode() {
  let code;
  for (const [name, worker] of Object.entries(WORKERS)) {
    const { calls, tokens, first } = await measure(worker);
    code ??= { calls, tokens };
    const shares = `code takes ${(code.calls / calls).toFixed(3)} and ${(code.tokens / tokens).toFixed(3)} of these`;
    console.log(`${name}: ${calls} model calls, ${tokens} input tokens (${first} in the first); ${shares}`);
  }
}
