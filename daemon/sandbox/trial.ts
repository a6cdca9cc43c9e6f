/**
 * The sandbox's self-test. It is a separate program, to keep the sandbox's code out of the daemon. It builds a sandbox
 * as a keeper does, in the empty folder that it is started in, and prints what is wrong, if anything.
 */
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { messageOf, Problem } from "../../common/problem.ts";
import { loadProfile } from "../policy/profile.ts";
import { findProgram } from "../processes/programs.ts";
import { chooseBackend } from "./choose-backend.ts";
import { remedyFor } from "./linux/tools.ts";
import { ViewBuilder } from "./view/view-builder.ts";

const UNUSED_PORT = 9;
const LINE = "! cat hidden && ! cat ../outside && ! (echo > protected) && echo > written";

async function trial(folder: string): Promise<void> {
  const workspace = join(folder, "workspace");
  mkdirSync(workspace);
  for (const name of ["outside", "workspace/hidden", "workspace/protected"]) writeFileSync(join(folder, name), "decoy");
  const view = new ViewBuilder();
  view.grant(view.trace(workspace), "write", "workspace");
  const system = loadProfile("workspace", folder).read.filter((path) => path.startsWith("/"));
  for (const path of system) view.grant(view.trace(path), "read", "system");
  view.hide(join(workspace, "hidden"), "secret");
  view.protect(join(workspace, "protected"), "runs-outside");

  const scope = chooseBackend(folder, {
    listenOn: (path) => new Promise((resolve) => createServer().listen(path, resolve)),
    loopbackPort: async () => UNUSED_PORT,
  }).openScope();
  const confinement = {
    view: async () => view.finish(),
    places: [],
    network: true,
    ports: [],
    pty: false,
    takesInput: true,
  };
  const cell = await scope.prepare(confinement);
  let output = "";
  const shell = await cell.run({ line: LINE, cwd: workspace, env: { PATH: "/usr/bin:/bin" } }, (data) => {
    output += Buffer.from(data);
  });
  const exitCode = await shell.exitCode;
  shell.close();
  if (exitCode === 0 && existsSync(join(workspace, "written"))) return;
  throw new Problem(
    `A trial command wasn't confined as it should be (code ${exitCode}): ${output.trim().slice(-200)}.`,
    "Try again.",
  );
}

function report(problem: string): void {
  // Here no file changes under the sandbox, so trying again wouldn't help.
  const remedy =
    process.platform === "linux"
      ? remedyFor(findProgram("bwrap") ?? "")
      : "Check that /usr/bin/sandbox-exec works here.";
  const text = problem.replace(/Try again\.$/, () => remedy);
  process.stdout.write(text, () => process.exit(0));
}

void trial(process.cwd())
  .then(() => "", messageOf)
  .then(report);
