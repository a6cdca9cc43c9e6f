import { execFile } from "node:child_process";
import { hash } from "node:crypto";
import { cpSync, existsSync, lstatSync, mkdtempSync, readdirSync, readFileSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { fileURLToPath, pathToFileURL } from "node:url";
import { promisify } from "node:util";
import { beforeAll, expect, onTestFinished, test } from "vitest";
import { mebibytesIn } from "../support/install-line.ts";
import { until } from "../support/programs.ts";
import { calls } from "../support/test-world.ts";
import { makeWorld } from "../support/world.ts";

const CHECKOUT = fileURLToPath(new URL("../..", import.meta.url));
const scratch = mkdtempSync(join(tmpdir(), "farhand-npm-"));
const [source, prefix] = [join(scratch, "source"), join(scratch, "prefix")];

/** npm keeps its own settings and cache, and loses what `npm test` has told it about this checkout. */
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(?!config_(registry|cache|userconfig))|^NODE_ENV$/.test(name)),
);
Object.assign(env, { npm_config_prefix: prefix, npm_config_prefer_offline: "true", npm_config_audit: "false" });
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

/** It needs the package's WebAssembly, its thread and its terminal addon. */
const PROGRAM = `const job: { exitCode: number, output: string } = await tools.start({ command: "echo $((40 + 2))", pty: true });
return "exited with code " + job.exitCode + ": " + job.output;`;

function script({ role, news }) {
  if (role === "router")
    return news.includes("is done")
      ? { text: news }
      : calls(["delegate", { title: "Add", brief: "Add.", preset: "code" }], ["reply", { text: "On it." }]);
  return news.includes("exited")
    ? calls(["report", { status: "done", text: news }])
    : calls(["run", { code: PROGRAM }]);
}

/** An install from a git URL fetches every package and builds again. A quick run packs this checkout's build instead. */
async function packageToInstall() {
  if (process.env.THOROUGH) return `git+${pathToFileURL(source).href}`;
  cpSync(join(CHECKOUT, "dist"), join(source, "dist"), { recursive: true });
  await run(source, "npm", "pkg", "delete", "scripts.prepare");
  return join(source, (await run(source, "npm", "pack", "--silent")).trim());
}

test("the README's command installs a small, whole Farhand, and `farhand up` runs a task", {
  timeout: 600_000,
}, async () => {
  const [command] = /^npm install .*git\+URL/m.exec(readFileSync(join(CHECKOUT, "README.md"), "utf8"));
  await run(scratch, "sh", "-c", command.replace("git+URL", await packageToInstall()));

  const installed = join(prefix, "lib/node_modules/farhand");
  expect([lstatSync(installed).isDirectory(), readdirSync(dirname(installed))]).toEqual([true, ["farhand"]]);
  expect(mebibytesIn(prefix)).toBeLessThan(130);
  const manifest = JSON.parse(readFileSync(join(installed, "dist/installer/manifest.json"), "utf8"));
  for (const { path, sha256 } of manifest.files) {
    expect([path, hash("sha256", readFileSync(join(installed, path)))]).toEqual([path, sha256]);
  }

  const world = await makeWorld({ script, install: () => ({ farhand: join(prefix, "bin/farhand") }) });
  onTestFinished(world.close);
  const brain = await world.startBrain({}, ["up"]);
  await until(() => brain.stdout.includes("Farhand is up") && world.isOnline("local"));
  expect(brain.stdout).toContain("sandbox, with the profile");
  expect((await world.farhand("ask", "add 40 and 2", "--wait")).stdout).toMatch(/exited with code 0: 42/);
  expect(await run(prefix, join(prefix, "bin/farhand-daemon"), "--version")).toMatch(/^\d/);
  await world.killBrain("SIGTERM");
});
