import { mkdirSync, writeFileSync } from "node:fs";
import { homedir } from "node:os";
import { join, relative } from "node:path";
import type { Duplex } from "node:stream";
import { messageOf, Problem } from "../../../common/problem.ts";
import type { CloneReach } from "../../policy/own-folder.ts";
import { isFolder } from "../../policy/real-path.ts";
import { trace } from "../../policy/trace.ts";
import type { Backend, Cell, Confinement, Layer, MountedClone, ProxyAccess, ScopeSandbox } from "../backend.ts";
import type { View } from "../view/view.ts";
import { mountCovers } from "./covers.ts";
import { keepCovered } from "./keep-covered.ts";
import { canMountLayer, layersStamp, MountedLayers } from "./layers.ts";
import { misplacedMount } from "./mount-check.ts";
import { type MountPlan, planMounts } from "./mounts.ts";
import { ownDevices } from "./own-devices.ts";
import { PROXY_PORT, ScopeNetwork } from "./scope-network.ts";
import { seccompFilter } from "./seccomp.ts";
import { SpareShells } from "./spare-shells.ts";
import { standInFor } from "./stand-ins.ts";
import { findTools, remedyFor, type Tools } from "./tools.ts";
import { startWaitingShell } from "./waiting-shell.ts";

/** Files may come and go while a sandbox is built, so a failed build is tried again. */
const MAX_ATTEMPTS = 3;

interface Shared {
  tools: Tools;
  folder: string;
  /** The files with seccomp's filters. `watched` is for a job whose new autorun files are held. */
  filters: Record<"usual" | "watched", string>;
  coverFolder: string;
  proxySocket(): Promise<string>;
  plan(view: View, confinement: Confinement): Promise<MountPlan>;
}

/** `folder` is this keeper's own, and lies in or near its working directory. */
export function bubblewrap(folder: string, proxy: Pick<ProxyAccess, "listenOn">): Backend {
  const [socket, coverFolder] = [join(folder, "proxy.sock"), join(folder, "covers")];
  const filters = { usual: join(folder, "seccomp"), watched: join(folder, "seccomp-watched") };
  const tools = findTools();
  // Runs in parallel with the first search of the workspaces.
  const makingDevices = ownDevices(tools, folder);
  const userHome = trace(homedir()).real;
  let listening: Promise<void> | undefined;
  const shared: Shared = {
    tools,
    folder,
    filters,
    coverFolder,
    async proxySocket() {
      // Relative, because a socket's path is limited to about 100 bytes.
      listening ??= proxy.listenOn(`./${relative(process.cwd(), socket)}`);
      await listening;
      return socket;
    },
    async plan(view, { places }) {
      const layout = { view, places, userHome, coverFolder, devices: await makingDevices };
      return planMounts({ ...layout, standInFor: (rule) => standInFor(coverFolder, rule) });
    },
  };
  mkdirSync(coverFolder, { recursive: true });
  writeFileSync(filters.usual, seccompFilter());
  writeFileSync(filters.watched, seccompFilter({ allowsReflinks: false }));
  return { openScope: () => new BubblewrapScope(shared) };
}

class BubblewrapScope implements ScopeSandbox {
  readonly #shared: Shared;
  #network: Promise<ScopeNetwork> | undefined;
  readonly #spares = new SpareShells();
  #layers: { stamp: string; mounting: Promise<MountedLayers> } | undefined;
  #layerUsers = 0;

  constructor(shared: Shared) {
    this.#shared = shared;
  }

  async proxyPort(): Promise<number> {
    return PROXY_PORT;
  }

  async dial(port: number, host?: string): Promise<Duplex | undefined> {
    return (await this.#network)?.dial(port, host);
  }

  async prepare(confinement: Confinement): Promise<Cell> {
    const { mounted, release } = await this.#useLayers(confinement.layers ?? []);
    try {
      const cell = await this.#build(confinement, mounted);
      const discard = () => {
        cell.discard();
        release();
      };
      return { ...cell, discard, layersRoot: mounted?.root };
    } catch (error) {
      release();
      throw error;
    }
  }

  async mountClone({ source, path }: CloneReach, layers: Layer[]): Promise<MountedClone> {
    const { bwrap, nsenter } = this.#shared.tools;
    const { mounted, release } = await this.#useLayers(layers);
    const [uid, gid] = [String(process.getuid?.()), String(process.getgid?.())];
    // Root needs no user namespace, and would lose its powers in one.
    const asUser = uid === "0" ? [] : ["--unshare-user", "--uid", uid, "--gid", gid];
    const join = async ({ flag }: MountedLayers) =>
      uid === "0"
        ? [nsenter, flag, "--"]
        : (await this.#livingNetwork()).entrance({ network: false, alsoJoin: [flag] });
    const shown = isFolder(path) ? ["--bind", source, path] : [];
    const entrance = [...(mounted ? await join(mounted) : []), bwrap, ...asUser, "--dev-bind", "/", "/", ...shown];
    return { root: mounted?.root ?? "", entrance, release };
  }

  async canLayer(lower: string): Promise<boolean> {
    const { tools, folder } = this.#shared;
    return canMountLayer(tools, (await this.#livingNetwork()).entrance({ network: false }), lower, folder);
  }

  /** Mounts the layers, or mounts them again if they have changed and no job is using them. */
  async #useLayers(layers: Layer[]): Promise<{ mounted?: MountedLayers; release(): void }> {
    if (layers.length === 0) return { release() {} };
    const entrance = (await this.#livingNetwork()).entrance({ network: false });
    const stamp = layersStamp(layers);
    if (this.#layers?.stamp !== stamp && this.#layerUsers === 0) this.#dropLayers();
    this.#layers ??= { stamp, mounting: MountedLayers.start(this.#shared.tools, entrance, layers) };
    this.#layerUsers++;
    try {
      const mounted = await this.#layers.mounting;
      if (!mounted.isAlive)
        throw new Problem("The clone's overlays have been unmounted, so nothing ran.", "Try again.");
      return { mounted, release: () => void this.#layerUsers-- };
    } catch (error) {
      this.#layerUsers--;
      this.#dropLayers();
      throw error;
    }
  }

  #dropLayers(): void {
    this.#spares.drop();
    this.#layers?.mounting.then((mounted) => mounted.close()).catch(() => {});
    this.#layers = undefined;
  }

  async #build(confinement: Confinement, layers: MountedLayers | undefined): Promise<Cell> {
    for (let attempt = 1; ; attempt++) {
      try {
        return await this.#attempt(confinement, layers, attempt > 1);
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
    this.#dropLayers();
    this.#network?.then((network) => network.close()).catch(() => {});
  }

  async #attempt(confinement: Confinement, layers: MountedLayers | undefined, afresh: boolean): Promise<Cell> {
    const { tools, filters, coverFolder } = this.#shared;
    const { pty, takesInput, network } = confinement;
    const [scope, view] = await Promise.all([this.#livingNetwork(), confinement.view(afresh)]);
    const entrance = scope.entrance({ network, alsoJoin: layers ? [layers.flag] : [] });
    const filter = view.autorun ? filters.watched : filters.usual;
    const plan = await this.#shared.plan(view, confinement);
    const setting = { tools, entrance: scope.entrance({ network: false }), folder: coverFolder };
    const start = async (meanwhile?: () => void) => {
      const shell = await startWaitingShell({ tools, filter, entrance, network, mounts: plan.args, pty, takesInput });
      await mountCovers(shell.pid, plan, setting, meanwhile).catch((error) => {
        shell.discard();
        throw error;
      });
      return shell;
    };
    const key = pty || takesInput ? undefined : JSON.stringify([entrance, filter, plan]);
    const shell = (key && (await this.#spares.take(key))) || (await start(() => confinement.whileMounting?.(view)));
    // File times come from a clock that lags a little.
    const since = Date.now() - 1000;
    try {
      const misplaced = misplacedMount(shell.pid, plan);
      if (misplaced) throw new Error(`${misplaced} changed meanwhile`);
    } catch (error) {
      shell.discard();
      this.#spares.drop();
      throw error;
    }
    const covering = keepCovered(shell.pid, view, since, setting);
    return {
      view,
      gone: shell.gone,
      protect: covering.add,
      scratch: { source: `/proc/${shell.pid}/root`, path: "/", access: "write" },
      run: async (order, onOutput) => shell.run(order, onOutput),
      discard: () => {
        covering.stop();
        shell.discard();
        // Starting a process blocks the keeper, so spares are refilled after the job's end is reported.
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
      this.#dropLayers();
      throw error;
    }
  }
}
