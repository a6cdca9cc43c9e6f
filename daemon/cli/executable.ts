/**
 * The start of the single executable. Native addons load only from disk, so it unpacks the daemon's package into a folder
 * named after its content, once, and runs that. A keeper therefore keeps its own release's files through an upgrade.
 */
import { closeSync, existsSync, fsyncSync, mkdirSync, openSync, renameSync, rmSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { dirname, isAbsolute, join } from "node:path";
import { getAsset } from "node:sea";
import { farhandHome } from "../../common/home.ts";
import { messageOf } from "../../common/problem.ts";

/** Set by scripts/package.js. */
declare const CONTENTS: { id: string; files: string[] };

const UNPACKED_SCRIPT = /[/\\]daemon[/\\]runtime[/\\][\da-f]{16}[/\\]/;

function unpack(root: string): void {
  mkdirSync(dirname(root), { recursive: true, mode: 0o700 });
  const draft = `${root}.${process.pid}.tmp`;
  try {
    for (const name of CONTENTS.files) {
      mkdirSync(dirname(join(draft, name)), { recursive: true });
      const file = openSync(join(draft, name), "w", 0o700);
      writeFileSync(file, Buffer.from(getAsset(name)));
      fsyncSync(file);
      closeSync(file);
    }
    renameSync(draft, root);
  } catch (error) {
    rmSync(draft, { recursive: true, force: true });
    // Another process may have got there first.
    if (existsSync(root)) return;
    throw error;
  }
}

function scriptToRun(): string {
  const [, , first = "", flag, serviceHome] = process.argv;
  // The daemon starts its keeper and its other parts so.
  if (isAbsolute(first) && UNPACKED_SCRIPT.test(first)) {
    process.argv.splice(1, 1);
    return first;
  }
  const home = first === "run" && flag === "--service" && serviceHome ? serviceHome : farhandHome();
  const root = join(home, "daemon", "runtime", CONTENTS.id);
  try {
    if (!existsSync(root)) unpack(root);
  } catch (error) {
    console.error(`Can't unpack farhand-daemon into ${root}: ${messageOf(error)}.`);
    console.error("Set FARHAND_HOME to a folder that you can write to and run programs from.");
    process.exit(1);
  }
  return join(root, "dist", "daemon", "farhand-daemon.js");
}

const script = scriptToRun();
createRequire(script)(script);
