import { randomUUID } from "node:crypto";
import { rmSync, writeFileSync } from "node:fs";
import { connect } from "node:net";
import { join } from "node:path";
import { codeOf, Problem } from "../../../common/problem.ts";
import { startPipedShell } from "../../processes/piped-shell.ts";
import { startTerminalShell } from "../../processes/terminal-shell.ts";
import type { Backend, Cell, Confinement, ProxyAccess, ScopeSandbox } from "../backend.ts";
import { seatbeltProfile } from "./seatbelt-profile.ts";

const SANDBOX_EXEC = "/usr/bin/sandbox-exec";
const MAX_PORTS = 32;
const PROBE_TIMEOUT_MS = 1000;
const RUN_LINE = `eval "unset JOB_LINE; $JOB_LINE"`;

/** Seatbelt moves nothing and has no private networks: folders keep their paths, and scopes share the loopback. */
export function seatbelt(folder: string, proxy: Pick<ProxyAccess, "loopbackPort">): Backend {
  return { openScope: () => openScope(folder, proxy) };
}

function openScope(folder: string, proxy: Pick<ProxyAccess, "loopbackPort">): ScopeSandbox {
  const claimed = new Set<number>();

  /** A port that something else listens on would be a way into the owner's own services. */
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
    const { view: survey, places, network, ports, machinePorts, pty, takesInput } = confinement;
    for (const port of ports) await claim(port);
    const view = await survey(false);
    const file = join(folder, `${randomUUID()}.sb`);
    const proxyPort = network ? await proxy.loopbackPort() : undefined;
    writeFileSync(file, seatbeltProfile({ view, places, ports, machinePorts, proxyPort }));
    const discard = () => rmSync(file, { force: true });
    return {
      view,
      discard,
      async run({ line, cwd, env }, onOutput) {
        const args = ["-f", file, "/bin/bash", "--norc", "-c", RUN_LINE];
        const options = { file: SANDBOX_EXEC, args, cwd, env: { ...env, JOB_LINE: line }, onOutput };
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
