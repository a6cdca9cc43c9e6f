/**
 * A shell started ahead of time for the next unconfined command. Forking the keeper takes longer than a short command.
 */
import { startPipedShell } from "./piped-shell.ts";
import { type Shell, type ShellOptions, shellInvocation } from "./shell.ts";
import { execScript, obeyScriptOn } from "./shell-order.ts";

interface Spare {
  shell: Shell;
  onOutput?: ShellOptions["onOutput"];
}

let spare: Promise<Spare | undefined> | undefined;

/** Starts a shell that takes no input. */
export async function startFromSpare(options: ShellOptions): Promise<Shell> {
  const taking = spare;
  spare = undefined;
  const taken = await taking;
  if (!taken) return startPipedShell(options, false);
  taken.onOutput = options.onOutput;
  taken.shell.write(Buffer.from(execScript(options)));
  taken.shell.endInput();
  return taken.shell;
}

/** Starts the spare shell. It runs nothing until it is taken, and exits with the keeper, whose pipe it reads. */
export function makeSpare(): void {
  const invocation = shellInvocation(obeyScriptOn(0));
  // macOS's bash is too old for `read -N`, which reads the script.
  if (spare || process.platform !== "linux" || !invocation.file.endsWith("bash")) return;
  let made: Spare | undefined;
  const making = startPipedShell({ ...invocation, cwd: "/", env: {}, onOutput: (data) => made?.onOutput?.(data) }, true)
    .then((shell) => {
      void shell.exitCode.then(() => {
        if (spare !== making) return;
        spare = undefined;
        shell.close();
      });
      made = { shell };
      return made;
    })
    // Without a spare, the next command starts its own shell and reports the error.
    .catch(() => undefined);
  spare = making;
}
