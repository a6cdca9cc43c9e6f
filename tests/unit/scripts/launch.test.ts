import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { cpSync, rmSync } from "node:fs";
import { delimiter, join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import manifest from "../../../package.json" with { type: "json" };
import { REPOSITORY, scratchProject } from "./scratch-project.ts";

const PROGRAM = `
  console.log(JSON.stringify({ args: process.argv.slice(2), folder: process.cwd() }));
  if (process.argv.includes("--stay")) {
    for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(42));
    setTimeout(() => {}, 60_000);
    console.log("staying");
  }`;

const BUILD = `
  import { cpSync } from "node:fs";
  for (const file of ${JSON.stringify(Object.values(manifest.bin))}) cpSync("brain/main.js", file);`;

/** Stands in for the registry: installs what the lockfile lists. */
const NPM = `#!/usr/bin/env node
  import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
  console.log("npm", process.argv[2]);
  for (const [folder, locked] of Object.entries(JSON.parse(readFileSync("package-lock.json")).packages)) {
    if (locked.optional) continue;
    mkdirSync(folder, { recursive: true });
    writeFileSync(folder + "/package.json", JSON.stringify(locked));
  }
  writeFileSync("node_modules/.package-lock.json", "{}");`;

const lockfile = (version) => ({
  packages: { "node_modules/a": { version }, "node_modules/for-another-system": { version, optional: true } },
});

/** The real launcher and npm scripts, around a tiny program. */
function freshClone() {
  const { root, write } = scratchProject({
    "package.json": manifest,
    "package-lock.json": lockfile("1.0.0"),
    "brain/main.js": PROGRAM,
    "brain/deep/other.js": "",
    "bin/npm": NPM,
    "bin/git": "",
  });
  cpSync(join(REPOSITORY, "scripts"), join(root, "scripts"), { recursive: true });
  write("scripts/build.js", BUILD);
  const env = { PATH: join(root, "bin") + delimiter + process.env.PATH };
  const start = () => spawnSync(process.execPath, ["scripts/launch.js", "start"], { cwd: root, env, encoding: "utf8" });
  return { root, write, start };
}

test("the first start installs and builds, and the second does neither", () => {
  const { start } = freshClone();
  const first = start();
  expect(first).toMatchObject({ status: 0, stderr: "Installing npm packages...\nnpm ci\nBuilding...\n" });
  expect(start()).toMatchObject({ status: 0, stderr: "", stdout: first.stdout });
});

test("what `npm link` runs builds a fresh clone, and leaves a build that may be running alone", () => {
  const { root } = freshClone();
  const prepare = () => spawnSync(process.execPath, ["scripts/prepare.js"], { cwd: root, encoding: "utf8" });
  expect(prepare()).toMatchObject({ status: 0, stderr: "Building...\n" });
  expect(prepare()).toMatchObject({ status: 0, stderr: "" });
});

test("a changed lockfile or a missing package is installed without emptying node_modules", () => {
  const { root, write, start } = freshClone();
  start();
  write("package-lock.json", lockfile("2.0.0"));
  expect(start().stderr).toContain("npm install");
  rmSync(join(root, "node_modules/a"), { recursive: true });
  expect(start().stderr).toContain("npm install");
});

test("a changed or deleted source, or a missing command, is built again", () => {
  const { root, write, start } = freshClone();
  start();
  write("brain/deep/other.js", "// changed");
  expect(start().stderr).toBe("Building...\n");
  for (const file of ["brain/deep/other.js", manifest.bin["farhand-daemon"]]) {
    rmSync(join(root, file));
    expect(start().stderr).toBe("Building...\n");
  }
});

test.each([
  ["bin/npm", "#!/bin/sh\nexit 1", "`npm ci` failed"],
  ["scripts/build.js", "process.exit(1)", "The build failed"],
  ["package.json", { ...manifest, engines: { node: ">=100.1" } }, "Farhand needs Node 100.1 or later, and this is"],
])("nothing starts when %s stands in the way", (file, content, message) => {
  const { write, start } = freshClone();
  write(file, content);
  expect(start()).toMatchObject({ status: 1, stdout: "", stderr: expect.stringContaining(message) });
});

test.each(["SIGINT", "SIGTERM"])(
  "npm start runs where it was typed, and passes on arguments and %s",
  async (signal) => {
    const { root, start } = freshClone();
    start();
    const folder = join(root, "brain");
    const env = { PATH: process.env.PATH, HOME: root, npm_config_update_notifier: "false" };
    const npm = spawn("npm", ["start", "--silent", "--", "--stay", "a b"], { cwd: folder, env });
    onTestFinished(() => void npm.kill());
    let output = "";
    npm.stdout.on("data", (chunk) => {
      output += chunk;
    });
    await expect.poll(() => output).toContain("staying");
    expect(JSON.parse(output.split("\n")[0])).toEqual({ args: ["up", "--stay", "a b"], folder });
    npm.kill(signal);
    expect(await once(npm, "close")).toEqual([42, null]);
  },
);
