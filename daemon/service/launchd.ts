import { mkdirSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join } from "node:path";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { Problem } from "../../common/problem.ts";
import { statePaths } from "../jobs/state-folder.ts";
import { removeSync } from "../processes/remove.ts";
import { waitFor } from "../processes/wait-for.ts";
import { runTool, type Service, type ServiceSetting, succeeds, xmlText } from "./service.ts";

/** launchd gives a job 20 s to end, and unloads it only then. */
const UNLOAD_MS = 25_000;

/** An agent and not a launch daemon, because only an agent can use the login keychain. */
export function launchdService({ suffix, folder }: ServiceSetting): Service {
  const label = `local.farhand-daemon${suffix}`;
  const path = join(homedir(), "Library", "LaunchAgents", `${label}.plist`);
  const domain = `gui/${process.getuid?.()}`;
  const target = `${domain}/${label}`;
  const launchctl = (...args: string[]) => runTool("launchctl", args);
  const isLoaded = () => succeeds(launchctl("print", target));

  async function stop() {
    await succeeds(launchctl("bootout", target));
    if (!(await waitFor(async () => !(await isLoaded()), UNLOAD_MS)))
      throw new Problem(`launchd didn't unload ${label}.`);
  }

  return {
    title: `the launchd agent ${label}`,
    path,
    definition: (command) => definition(label, command, statePaths(dirname(folder)).log),
    async install(text) {
      if (!(await succeeds(launchctl("print", domain)))) {
        throw new Problem(
          "This user isn't logged in at the Mac's screen, and a launchd agent runs only there.",
          "Log in there, or turn on automatic login, and run `farhand-daemon install`.",
        );
      }
      mkdirSync(dirname(path), { recursive: true });
      writePrivateFile(path, text);
      await launchctl("enable", target);
      // launchd reads a definition only when it loads it.
      await stop();
    },
    async uninstall() {
      await stop();
      removeSync(path, { force: true });
    },
    async restart() {
      await ((await isLoaded()) ? launchctl("kickstart", "-k", target) : launchctl("bootstrap", domain, path));
    },
    stop,
    async flaws() {
      const overrides = await launchctl("print-disabled", domain).catch(() => "");
      const isOff = ["disabled", "true"].some((word) => overrides.includes(`"${label}" => ${word}`));
      return isOff ? ["launchd has it disabled, so it won't start at login. Run `farhand-daemon install`."] : [];
    },
  };
}

/** Without AbandonProcessGroup a restart could end jobs, and without Interactive they would be throttled. */
function definition(label: string, command: string[], log: string): string {
  return `<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE plist PUBLIC "-//Apple//DTD PLIST 1.0//EN" "http://www.apple.com/DTDs/PropertyList-1.0.dtd">
<plist version="1.0">
<dict>
  <key>Label</key><string>${label}</string>
  <key>ProgramArguments</key>
  <array>
${command.map((word) => `    <string>${xmlText(word)}</string>`).join("\n")}
  </array>
  <key>StandardErrorPath</key><string>${xmlText(log)}</string>
  <key>RunAtLoad</key><true/>
  <key>KeepAlive</key><true/>
  <key>ThrottleInterval</key><integer>2</integer>
  <key>AbandonProcessGroup</key><true/>
  <key>ProcessType</key><string>Interactive</string>
</dict>
</plist>
`;
}
