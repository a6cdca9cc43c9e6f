import { execFile } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { until } from "../support/programs.ts";
import { calls } from "../support/test-world.ts";
import { makeWorld } from "../support/world.ts";

const CHECKOUT = fileURLToPath(new URL("../..", import.meta.url));
const scratch = mkdtempSync(join(tmpdir(), "farhand-npm-"));
const source = join(scratch, "source");

/** npm keeps its own settings and cache, and loses what `npm test` has told it about this checkout. */
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(?!config_(registry|cache|userconfig))|^NODE_ENV$/.test(name)),
);
const run = async (cwd, program, ...args) => (await promisify(execFile)(program, args, { cwd, env })).stdout;

beforeAll(async () => {
  const files = (await run(CHECKOUT, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")).split(
    "\0",
  );
  for (const file of files.filter((file) => file && existsSync(join(CHECKOUT, file))))
    cpSync(join(CHECKOUT, file), join(source, file));
  await run(
    source,
    "sh",
    "-c",
    "git init -q && git add -A && git -c user.name=a -c user.email=a@example.com -c commit.gpgsign=false commit -qm all",
  );
  return () => rmSync(scratch, { recursive: true });
});

async function tarball() {
  await run(source, "ln", "-s", join(CHECKOUT, "node_modules"));
  return join(source, (await run(source, "npm", "pack", "--silent")).trim());
}

function script({ role, news }) {
  if (role === "router")
    return news.includes("is done")
      ? { text: news }
      : calls(["delegate", { title: "Add", brief: "Add." }], ["reply", { text: "On it." }]);
  return news.includes("exited")
    ? calls(["report", { status: "done", text: news }])
    : calls(["start", { command: "echo $((40 + 2))", pty: true, expect: 60 }]);
}

test.each([
  ["`npm pack`", tarball, ["--global"], "bin"],
  ["a git URL", () => `git+${pathToFileURL(source)}`, [], "node_modules/.bin"],
])("installed from %s, `farhand up` runs a task", { timeout: 600_000 }, async (_, locate, flags, bin) => {
  const prefix = mkdtempSync(join(scratch, "prefix-"));
  await run(
    prefix,
    "npm",
    "install",
    ...flags,
    "--prefix",
    prefix,
    "--prefer-offline",
    "--no-audit",
    "--no-fund",
    await locate(),
  );
  const world = await makeWorld({ script, install: () => ({ farhand: join(prefix, bin, "farhand") }) });
  onTestFinished(world.close);
  const brain = await world.startBrain({}, ["up"]);
  await until(() => brain.stdout.includes("Farhand is up") && world.isOnline("local"));
  expect(brain.stdout).toContain("sandbox, with the profile");
  expect((await world.farhand("ask", "add 40 and 2", "--wait")).stdout).toMatch(/exited with code 0\]\n42/);
  expect(await run(prefix, join(prefix, bin, "farhand-daemon"), "--version")).toMatch(/^\d/);
  await world.killBrain("SIGTERM");
});
