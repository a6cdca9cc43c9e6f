/** A linked machine for testing its sandbox, run as root or as an ordinary user. */
import { spawnSync } from "node:child_process";
import { cpSync, realpathSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect } from "vitest";
import { has } from "./real-parts.ts";
import { startLinked } from "./test-brain.ts";

const NOBODY = 65534;
const CHECKOUT = fileURLToPath(new URL("../..", import.meta.url));
const ADDONS = ["node_modules/@photostructure/sqlite", "node_modules/node-gyp-build", "node_modules/node-pty"];

export const canSandbox = process.platform === "linux" && has("bubblewrap") && has("socat");

/** Only root can be both. */
export const USERS =
  process.getuid?.() === 0
    ? [
        { user: "root", uid: undefined },
        { user: "an ordinary user", uid: NOBODY },
      ]
    : [{ user: "an ordinary user", uid: undefined }];

/** A copy of Farhand that a test may spoil, and that another user can run wherever the checkout and Node are. */
export function installIn(folder, withNode) {
  const wanted = (path) => !/prebuilds\/(?!linux)|\/(src|deps|third_party)$/.test(path.slice(CHECKOUT.length));
  for (const part of ["package.json", "dist/daemon", "sandbox-profiles", "scripts", ...ADDONS]) {
    cpSync(join(CHECKOUT, part), join(folder, part), { recursive: true, filter: wanted });
  }
  const node = withNode ? join(folder, "runtime/bin/node") : process.execPath;
  if (withNode) cpSync(process.execPath, node);
  // Some builds of Node, such as conda-forge's, have their libraries beside them.
  const libraries = withNode ? spawnSync("ldd", [process.execPath], { encoding: "utf8" }).stdout : "";
  for (const [path, name] of libraries.matchAll(/\S+\/\.\.\/lib\/(?:\.\/)*(\S+)/g))
    cpSync(realpathSync(path), join(folder, "runtime/lib", name));
  return { node, "farhand-daemon": join(folder, "dist/daemon/farhand-daemon.js") };
}

/** `setUp` is a shell script that the owner runs in the workspace before the daemon starts. */
export async function startSandboxed({ uid = undefined, layout = {}, setUp = "", environment = {}, installAt = "" }) {
  const withNode = installAt !== "" || !process.execPath.startsWith("/usr/");
  const install = installAt || uid ? (root) => installIn(join(root, installAt || "farhand"), withNode) : undefined;
  const runOutside = (machine, line) => {
    const options = { cwd: machine.workspace, env: machine.env, uid, gid: uid, encoding: "utf8" as const };
    const { status, signal, stdout, stderr } = spawnSync("/bin/bash", ["--norc", "-ec", line], options);
    expect({ line, status: status ?? signal, stderr: status === 0 ? "" : stderr }).toEqual({
      line,
      status: 0,
      stderr: "",
    });
    return stdout;
  };
  const { brain, machine, daemon } = await startLinked({
    environment: { PATH: "/usr/local/bin:/usr/bin:/bin", ...environment },
    computer: { uid, layout, install },
    prepare: (_brain, machine) => void runOutside(machine, setUp),
  });
  return {
    brain,
    machine,
    daemon,
    /** Runs a line as the machine's owner with no sandbox, where it must succeed, and gives its output. */
    outside: (line) => runOutside(machine, line),
    file: (kind, value) => brain.ended(brain.offer(kind, value)),
    /** Runs a line as a job, where it must succeed with nothing to remark on, and gives its output. */
    async inside(line, fields = {}, job = {}) {
      const { exitCode, reason, text } = await brain.ended(brain.offer("command", { line, ...fields }, job));
      expect({ line, exitCode, reason, text }).toEqual({ line, exitCode: 0, reason: "", text });
      return text;
    },
    /** Runs each line as a job, where it must fail and show no decoy. */
    async refused(lines, fields = {}) {
      for (const line of lines) {
        const { state, exitCode, text } = await brain.run(line, fields);
        expect({ line, state, failed: exitCode !== 0 }).toEqual({ line, state: "EXITED", failed: true });
        expect(text).not.toContain("DECOY");
      }
    },
  };
}
