import { existsSync, mkdirSync } from "node:fs";
import { homedir, userInfo } from "node:os";
import { dirname, join } from "node:path";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { messageOf, Problem } from "../../common/problem.ts";
import { removeSync } from "../processes/remove.ts";
import { waitFor } from "../processes/wait-for.ts";
import { runTool, type Service, type ServiceSetting, succeeds } from "./service.ts";

const MANAGER_START_MS = 5000;

export function systemdService({ suffix }: ServiceSetting): Service {
  const unit = `farhand-daemon${suffix}.service`;
  // This shell's XDG_CONFIG_HOME may differ from systemd's. The unit is enabled by path, so it is found either way.
  const path = join(homedir(), ".config", "systemd", "user", unit);
  // `su` and `sudo` leave XDG_RUNTIME_DIR unset.
  const runtime = process.env.XDG_RUNTIME_DIR || `/run/user/${process.getuid?.()}`;
  const systemctl = (...args: string[]) => runTool("systemctl", ["--user", ...args], { XDG_RUNTIME_DIR: runtime });
  const lingers = () => existsSync(join("/var/lib/systemd/linger", userInfo().username));
  const lingerCommand = () => `\`sudo loginctl enable-linger ${userInfo().username}\``;

  return {
    title: `the systemd user unit ${unit}`,
    path,
    definition,
    async install(text) {
      // Enabling lingering also starts the user's systemd manager, if no login has done so.
      if (
        !lingers() &&
        (await succeeds(runTool("loginctl", ["--no-ask-password", "enable-linger", userInfo().username])))
      ) {
        await waitFor(() => existsSync(join(runtime, "systemd", "private")), MANAGER_START_MS);
      }
      await systemctl("show-environment").catch((error) => {
        throw new Problem(
          `There is no systemd for this user: ${messageOf(error)}`,
          `On a system with systemd, run ${lingerCommand()} and then \`farhand-daemon install\`. Elsewhere, as in a container, have your own supervisor run \`farhand-daemon run\`.`,
        );
      });
      mkdirSync(dirname(path), { recursive: true });
      writePrivateFile(path, text);
      await systemctl("enable", path);
    },
    async uninstall() {
      // With no manager running there is nothing to stop, and only files to remove.
      await succeeds(systemctl("disable", "--now", unit));
      for (const file of [path, join(dirname(path), "default.target.wants", unit)]) removeSync(file, { force: true });
      await succeeds(systemctl("daemon-reload"));
    },
    restart: async () => void (await systemctl("restart", unit)),
    stop: async () => void (await systemctl("stop", unit)),
    async flaws() {
      const flaws: string[] = [];
      if (!(await succeeds(systemctl("is-enabled", unit)))) {
        flaws.push("systemd doesn't have it enabled, so it won't start by itself. Run `farhand-daemon install`.");
      }
      if (!lingers())
        flaws.push(`It stops when you log out, and won't start at boot, until you run ${lingerCommand()}.`);
      return flaws;
    },
  };
}

function definition(command: string[]): string {
  return `# Written by \`farhand-daemon install\`. Change it with \`systemctl --user edit\`, which a new install keeps.
[Unit]
Description=Farhand daemon
StartLimitIntervalSec=0

[Service]
ExecStart=${commandLine(command)}
Restart=always
RestartSec=2
# Jobs outlive the daemon. Their keeper moves to a scope of its own, and these two cover one that couldn't.
KillMode=process
OOMPolicy=continue

[Install]
WantedBy=default.target
`;
}

/** systemd expands % in every word and $ in all but the program. It refuses a program with a quote in its path. */
function commandLine(command: string[]): string {
  const quote = (word: string) =>
    `"${word.replaceAll("%", "%%").replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n").replaceAll("\r", "\\r")}"`;
  const [program = "", ...args] = /["'\\$\p{Cc}]/u.test(command[0] ?? "") ? ["/usr/bin/env", ...command] : command;
  return [program, ...args.map((word) => word.split("$").join("$$"))].map(quote).join(" ");
}
