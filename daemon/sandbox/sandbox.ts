import { mkdirSync } from "node:fs";
import { join } from "node:path";
import type { Duplex } from "node:stream";
import { type Command, type Job, Trust } from "../../common/gen/farhand/v1/job_pb.ts";
import { overlaysOf } from "../policy/overlay-record.ts";
import type { CloneReach, JobReach } from "../policy/own-folder.ts";
import type { Policy } from "../policy/policy.ts";
import type { Profile } from "../policy/profile.ts";
import { contains } from "../policy/real-path.ts";
import { confinedEnvironment } from "../processes/environment.ts";
import type { Backend, Cell, MountedClone, ProxyAccess } from "./backend.ts";
import { chooseBackend } from "./choose-backend.ts";
import { layersOf, lineToOutdateBuilds, removeEmptiedOverlays } from "./clone-overlays.ts";
import { denialsIn } from "./denials.ts";
import { Guards } from "./guards.ts";
import { JobSettings } from "./job-settings.ts";
import { boundsOf } from "./refusals.ts";
import { Scopes } from "./scopes.ts";
import type { Surveyor } from "./view/surveyor.ts";
import type { Place, View } from "./view/view.ts";

interface Folders {
  /** This keeper's own, for as long as it lives. */
  keeper: string;
  scopes: string;
  caches: string;
}

interface Request {
  job: Job;
  command: Command;
  cwd: string;
  policy: Policy;
  profile: Profile;
  reach: JobReach;
  /** The job must be able to read these, at the same paths. */
  readable: string[];
}

/** One command's sandbox, from before its start until after its end. */
export interface Confined {
  view: View;
  proxyPort: number | undefined;
  environment: Record<string, string>;
  run: Cell["run"];
  dial(port: number): Promise<Duplex | undefined>;
  /** Lets go of everything, and says what the sandbox refused or undid. */
  finish(outcome: { lastOutput: string; failed: boolean }): string[];
}

/** Confines the commands of one keeper. */
export class Sandbox {
  readonly #folders: Folders;
  readonly #surveyor: Surveyor;
  readonly #backend: Backend;
  readonly #scopes: Scopes;
  readonly #settings: JobSettings;
  readonly #guards = new Guards();

  constructor(folders: Folders, surveyor: Surveyor, proxy: ProxyAccess) {
    mkdirSync(folders.keeper, { recursive: true, mode: 0o700 });
    this.#folders = folders;
    this.#surveyor = surveyor;
    this.#backend = chooseBackend(folders.keeper, proxy);
    this.#scopes = new Scopes(this.#backend, folders.scopes);
    this.#settings = new JobSettings(this.#place(join(folders.keeper, "settings"), "/run/farhand/settings", "read"));
  }

  async confine({ job, command, cwd, policy, profile, reach, readable }: Request): Promise<Confined> {
    const scope = this.#scopes.use(job.scope);
    try {
      const tmp = this.#place(scope.tmp, "/tmp", "write");
      const cache = profile.workspaces === "write" ? this.#cacheFor(job.trust) : undefined;
      const given = readable.map((path): Place => ({ source: path, path, access: "read" }));
      const places = [tmp, this.#settings.place, ...given, ...(cache ? [cache] : [])];
      const { clone, ownFolder = "" } = reach;
      // Git is never run outside a sandbox in a scope's own folder, whose settings are the task's.
      const checkout = clone?.original ?? (ownFolder && contains(ownFolder, cwd) ? "/" : cwd);
      const settings = await this.#settings.for(checkout, policy.hidden);
      const network = profile.network === "proxy";
      const environment = {
        ...confinedEnvironment(command),
        ...settings.variables,
        TMPDIR: tmp.path,
        GIT_CONFIG_GLOBAL: join(tmp.path, ".gitconfig"),
        ...withCache(profile.environment, cache?.path ?? join(tmp.path, ".cache")),
      };
      const proxyPort = network ? await scope.sandbox.proxyPort() : undefined;
      const withHooks = { ...profile, read: [...profile.read, ...settings.readable] };
      const view = (afresh: boolean) =>
        this.#surveyor.survey({ policy, profile: withHooks, reach, subject: { start: cwd }, afresh });
      const overlays = clone ? overlaysOf(ownFolder) : [];
      const layers = clone && layersOf(clone, overlays);
      const { ports, pty, takesInput } = command;
      const cell = await scope.sandbox.prepare({ view, places, layers, network, ports, pty, takesInput });
      const stopGuarding = this.#guards.watch(cell, job.ticket?.id);
      return {
        view: cell.view,
        proxyPort,
        environment,
        run: (order, onOutput) =>
          cell.run({ ...order, line: (clone ? lineToOutdateBuilds(clone, overlays) : "") + order.line }, onOutput),
        dial: (port) => scope.sandbox.dial(port),
        finish({ lastOutput, failed }) {
          const removed =
            failed && clone && cell.layersRoot ? removeEmptiedOverlays(clone, overlays, cell.layersRoot) : [];
          cell.discard();
          scope.release();
          const run = { view: cell.view, bounds: boundsOf(policy, clone), cwd, failed };
          return [...stopGuarding(), ...removed, ...denialsIn(lastOutput, run)];
        },
      };
    } catch (error) {
      scope.release();
      throw error;
    }
  }

  /** A clone with its overlays in place, for a file job or an unconfined command. Nothing where clones keep their own path. */
  async mountClone(scopeId: string, clone: CloneReach, ownFolder: string): Promise<MountedClone | undefined> {
    const scope = this.#scopes.use(scopeId);
    const mounted = await scope.sandbox.mountClone?.(clone, layersOf(clone, overlaysOf(ownFolder))).catch((error) => {
      scope.release();
      throw error;
    });
    const release = () => {
      mounted?.release();
      scope.release();
    };
    if (!mounted) release();
    return mounted && { ...mounted, release };
  }

  async canOverlay(scopeId: string, folder: string): Promise<boolean> {
    const scope = this.#scopes.use(scopeId);
    try {
      return (await scope.sandbox.canLayer?.(folder)) ?? false;
    } finally {
      scope.release();
    }
  }

  #place(source: string, wanted: string, access: Place["access"]): Place {
    return { source, path: this.#backend.placeOf(source, wanted), access };
  }

  /** What an outsider's task leaves in a cache never reaches one of the owner's. */
  #cacheFor(trust: Trust): Place {
    const source = join(this.#folders.caches, trust === Trust.OWNER ? "owner" : "outsider");
    mkdirSync(source, { recursive: true, mode: 0o700 });
    return this.#place(source, "/run/farhand/cache", "write");
  }
}

function withCache(variables: Record<string, string>, cache: string): Record<string, string> {
  return Object.fromEntries(Object.entries(variables).map(([name, text]) => [name, text.split("{cache}").join(cache)]));
}
