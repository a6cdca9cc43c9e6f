/**
 * The entry point of the single executable. Native addons load only from disk, so it unpacks the daemon's package once,
 * into a folder named by its hash, and runs that. A keeper therefore keeps its own release's files through an upgrade.
 */
import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { isAbsolute, join } from "node:path";
import { getAsset } from "node:sea";
import { farhandHome } from "../../common/home.ts";
import { messageOf } from "../../common/problem.ts";
import { unpack } from "./unpack.ts";

/** Set by scripts/package.js. */
declare const CONTENTS: { id: string; files: string[] };

const UNPACKED_SCRIPT = /[/\\]daemon[/\\]runtime[/\\][\da-f]{16}[/\\]/;

function scriptToRun(): string {
  const [, , first = "", flag, serviceHome] = process.argv;
  // The daemon starts its keeper and its other programs by passing their script's path.
  if (isAbsolute(first) && UNPACKED_SCRIPT.test(first)) {
    process.argv.splice(1, 1);
    return first;
  }
  const home = first === "run" && flag === "--service" && serviceHome ? serviceHome : farhandHome();
  const root = join(home, "daemon", "runtime", CONTENTS.id);
  try {
    if (!existsSync(root))
      unpack(
        root,
        CONTENTS.files.map((path) => [path, Buffer.from(getAsset(path))]),
      );
  } catch (error) {
    console.error(`Can't unpack farhand-daemon into ${root}: ${messageOf(error)}.`);
    console.error("Set FARHAND_HOME to a folder that you can write to and run programs from.");
    process.exit(1);
  }
  return join(root, "dist", "daemon", "farhand-daemon.js");
}

const script = scriptToRun();
createRequire(script)(script);
