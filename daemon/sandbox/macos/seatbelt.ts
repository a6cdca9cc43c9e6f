import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { codeOf, Problem } from "../../../common/problem.ts";
import { startPipedShell } from "../../processes/piped-shell.ts";
import { removeSync } from "../../processes/remove.ts";
import { startTerminalShell } from "../../processes/terminal-shell.ts";
import type { Backend, Cell, Confinement, ProxyAccess, ScopeSandbox } from "../backend.ts";
import { startGhRelay } from "./gh-relay.ts";
import { macosEnvironment } from "./job-environment.ts";
import { JobFolder } from "./job-folder.ts";
import { seatbeltProfile } from "./seatbelt-profile.ts";

const SANDBOX_EXEC = "/usr/bin/sandbox-exec";
const MAX_PORTS = 32;
const PROBE_TIMEOUT_MS = 1000;
/** The bash on the job's PATH, because macOS's own is version 3.2. The two streams share one pipe, to keep their order. */
const SHELL = ["/usr/bin/env", "bash", "--norc", "-c", `exec 2>&1; eval "unset JOB_LINE; $JOB_LINE"`];

/** Seatbelt moves nothing and has no private networks: folders keep their paths, and scopes share the loopback. */
export function seatbelt(folder: string, proxy: Pick<ProxyAccess, "loopbackPort">): Backend {
  return { openScope: () => openScope(folder, proxy) };
}

function openScope(folder: string, proxy: Pick<ProxyAccess, "loopbackPort">): ScopeSandbox {
  const claimed = new Set<number>();

  /** Refuses a port that something else listens on, because it would let the job reach the owner's own services. */
  async function claim(port: number): Promise<void> {
    if (claimed.has(port)) return;
    if (port < 1 || port > 65535 || claimed.size >= MAX_PORTS) {
      throw new Problem(`A scope may declare up to ${MAX_PORTS} ports from 1 to 65535, so not ${port}.`);
    }
    const taken = await Promise.all(["127.0.0.1", "::1"].map((host) => isListening(host, port)));
    if (taken.includes(true)) throw new Problem(`Port ${port} is in use outside this scope.`, "Choose another port.");
    claimed.add(port);
  }

  async function prepare(confinement: Confinement): Promise<Cell> {
    const { view: survey, places, network, ports, machinePorts, pty, takesInput, macos } = confinement;
    for (const port of ports) await claim(port);
    const view = await survey(false);
    const proxyPort = network ? await proxy.loopbackPort() : undefined;
    const own = new JobFolder(macos?.tmp);
    const file = join(folder, `${randomUUID()}.sb`);
    let closeRelay = () => {};
    const discard = () => {
      closeRelay();
      removeSync(file, { force: true });
      void own.remove();
    };
    return {
      view,
      scratch: own.place,
      discard,
      async run({ line, cwd, env }, onOutput) {
        const layout = { view, places: [...places, own.place], tmpLink: own.tmpLink, ports, machinePorts, proxyPort };
        writeFileSync(file, seatbeltProfile({ ...layout, ...macos, cwd }));
        own.fillHome(view, env.XDG_CACHE_HOME);
        if (network && env.HTTPS_PROXY) closeRelay = await startGhRelay(own.ghSettings, env.HTTPS_PROXY);
        const variables = { ...macosEnvironment(env, own, view, macos?.trustService), JOB_LINE: line };
        const options = { file: SANDBOX_EXEC, args: ["-f", file, ...SHELL], cwd, env: variables, onOutput };
        const shell = await (pty ? startTerminalShell(options) : startPipedShell(options, takesInput));
        void shell.exitCode.then(discard);
        return shell;
      },
    };
  }

  return { proxyPort: () => proxy.loopbackPort(), dial: async () => undefined, prepare, close: () => claimed.clear() };
}

function isListening(host: string, port: number): Promise<boolean> {
  return new Promise((resolve) => {
    const answer = (listening: boolean) => {
      socket.destroy();
      resolve(listening);
    };
    const socket = connect({ host, port, timeout: PROBE_TIMEOUT_MS }, () => answer(true))
      .on("timeout", () => answer(true))
      .on("error", (error) => answer(!["ECONNREFUSED", "EADDRNOTAVAIL"].includes(codeOf(error) ?? "")));
  });
}
