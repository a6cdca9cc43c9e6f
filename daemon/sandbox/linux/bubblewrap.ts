import { writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, relative } from "node:path";
import type { Duplex } from "node:stream";
import { messageOf, Problem } from "../../../common/problem.ts";
import { trace } from "../../policy/trace.ts";
import type { Backend, Cell, Confinement, ProxyAccess, ScopeSandbox } from "../backend.ts";
import type { View } from "../view/view.ts";
import { misplacedMount } from "./mount-check.ts";
import { type MountPlan, planMounts } from "./mounts.ts";
import { PROXY_PORT, ScopeNetwork } from "./scope-network.ts";
import { seccompFilter } from "./seccomp.ts";
import { SpareShells } from "./spare-shells.ts";
import { standInFor } from "./stand-ins.ts";
import { findTools, remedyFor, type Tools } from "./tools.ts";
import { startWaitingShell } from "./waiting-shell.ts";

/** Files may come and go while a sandbox is built, so one failure proves nothing. */
const MAX_ATTEMPTS = 3;

interface Shared {
  tools: Tools;
  filter: string;
  proxySocket(): Promise<string>;
  plan(view: View, confinement: Confinement): MountPlan;
}

/** `folder` is this keeper's own, and lies in or near its working directory. */
export function bubblewrap(folder: string, proxy: Pick<ProxyAccess, "listenOn">): Backend {
  const [filter, socket] = [join(folder, "seccomp"), join(folder, "proxy.sock")];
  const userHome = trace(homedir()).real;
  let listening: Promise<void> | undefined;
  const shared: Shared = {
    tools: findTools(),
    filter,
    async proxySocket() {
      // Relative, because a socket's path is limited to about 100 bytes.
      listening ??= proxy.listenOn(`./${relative(process.cwd(), socket)}`);
      await listening;
      return socket;
    },
    plan: (view, { places }) =>
      planMounts({ view, places, userHome, standInFor: (rule) => standInFor(join(folder, "stand-ins"), rule) }),
  };
  writeFileSync(filter, seccompFilter());
  return { placeOf: (_source, wanted) => wanted, openScope: () => new BubblewrapScope(shared) };
}

class BubblewrapScope implements ScopeSandbox {
  readonly #shared: Shared;
  #network: Promise<ScopeNetwork> | undefined;
  readonly #spares = new SpareShells();

  constructor(shared: Shared) {
    this.#shared = shared;
  }

  async proxyPort(): Promise<number> {
    return PROXY_PORT;
  }

  async dial(port: number): Promise<Duplex | undefined> {
    return (await this.#network)?.dial(port);
  }

  async prepare(confinement: Confinement): Promise<Cell> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.#attempt(confinement, attempt > 1);
      } catch (error) {
        if (error instanceof Problem) throw error;
        if (attempt < MAX_ATTEMPTS) continue;
        const cause = messageOf(error).replaceAll("\n", " ");
        const remedy = /namespace|[ug]id map|RTM_|mount proc/.test(cause)
          ? remedyFor(this.#shared.tools.bwrap)
          : "Try again.";
        throw new Problem(`The sandbox couldn't be built, so nothing ran: ${cause}.`, remedy);
      }
    }
  }

  close(): void {
    this.#spares.drop();
    this.#network?.then((network) => network.close()).catch(() => {});
  }

  async #attempt(confinement: Confinement, afresh: boolean): Promise<Cell> {
    const { tools, filter } = this.#shared;
    const { pty, takesInput } = confinement;
    const entrance = confinement.network ? (await this.#livingNetwork()).entrance : undefined;
    const view = confinement.view(afresh);
    const plan = this.#shared.plan(view, confinement);
    const start = () => startWaitingShell({ tools, filter, entrance, mounts: plan.args, pty, takesInput });
    const key = pty || takesInput ? undefined : JSON.stringify([entrance, plan]);
    const shell = (key && (await this.#spares.take(key))) || (await start());
    try {
      const misplaced = misplacedMount(shell.pid, plan);
      if (misplaced) throw new Error(`${misplaced} changed meanwhile`);
    } catch (error) {
      shell.discard();
      this.#spares.drop();
      throw error;
    }
    return {
      view,
      gone: shell.gone,
      run: async (order, onOutput) => shell.run(order, onOutput),
      discard: () => {
        shell.discard();
        // Starting a process holds the keeper up, so the job's end is reported first.
        if (key) setImmediate(() => this.#spares.refill(key, start));
      },
    };
  }

  async #livingNetwork(): Promise<ScopeNetwork> {
    this.#network ??= this.#shared.proxySocket().then((socket) => ScopeNetwork.start(this.#shared.tools, socket));
    const starting = this.#network;
    try {
      const network = await starting;
      if (network.isAlive) return network;
      network.close();
      throw new Error("the scope's network has ended");
    } catch (error) {
      if (this.#network === starting) this.#network = undefined;
      this.#spares.drop();
      throw error;
    }
  }
}
