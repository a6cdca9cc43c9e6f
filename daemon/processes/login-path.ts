import { spawn } from "node:child_process";
import { homedir, userInfo } from "node:os";
import { delimiter, isAbsolute } from "node:path";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { inheritedEnvironment } from "./environment.ts";

const PROBE_TIMEOUT_MS = 5000;
const MAX_PROBE_CHARACTERS = 64 * 1024;
/** Each marker is quoted in two halves, so that a shell which echoes its commands doesn't print it early. */
const PROBE = `echo "<farhand""-path>"; printenv PATH; echo "</farhand""-path>"`;
const ANSWER = /<farhand-path>\n(?:.*\n)*?(.*)\n.*<\/farhand-path>/;

/** The PATH that the owner has in a terminal, then whatever else is on the daemon's own. */
export async function loginPath(): Promise<string> {
  const own = process.env.PATH ?? "";
  const probed = await askLoginShell().catch((error) => {
    log.warn(`Can't learn PATH from your login shell: ${messageOf(error)}. Jobs get the daemon's own PATH.`);
    return "";
  });
  return [...new Set([probed, own].flatMap((path) => path.split(delimiter)).filter(isAbsolute))].join(delimiter);
}

export function askLoginShell(): Promise<string> {
  if (process.platform === "win32") return Promise.resolve("");
  return new Promise((resolve, reject) => {
    // Interactive as well as login, because nvm and similar tools set themselves up only in interactive shells.
    const shell = spawn(process.env.SHELL || userInfo().shell || "/bin/sh", ["-i", "-l", "-c", PROBE], {
      cwd: homedir(),
      env: { ...inheritedEnvironment(), TERM: "dumb" },
      stdio: ["ignore", "pipe", "ignore"],
      detached: true,
    });
    const abandon = () => {
      try {
        if (shell.pid) process.kill(-shell.pid, "SIGKILL");
      } catch {
        // It has just ended.
      }
    };
    const timer = setTimeout(() => {
      abandon();
      reject(new Error(`it didn't finish within ${PROBE_TIMEOUT_MS / 1000} s`));
    }, PROBE_TIMEOUT_MS);
    process.once("exit", abandon);

    let printed = "";
    shell.on("error", reject).on("close", () => {
      clearTimeout(timer);
      process.off("exit", abandon);
      reject(new Error("it ended without printing it"));
    });
    shell.stdout.setEncoding("utf8").on("data", (text: string) => {
      printed = (printed + text).slice(-MAX_PROBE_CHARACTERS);
      const path = ANSWER.exec(printed)?.[1];
      if (path === undefined) return;
      resolve(path);
      // Something that the profile started may hold the pipe open for ever.
      shell.stdout.destroy();
    });
  });
}
