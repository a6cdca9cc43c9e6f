import { mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import type { Duplex } from "node:stream";
import { type Command, type Job, Trust } from "../../common/gen/farhand/v1/job_pb.ts";
import { MACOS_TRUST } from "../../common/needs.ts";
import { overlaysOf } from "../policy/overlay-record.ts";
import type { CloneReach, JobReach } from "../policy/own-folder.ts";
import type { Policy } from "../policy/policy.ts";
import type { Profile } from "../policy/profile.ts";
import { contains } from "../policy/real-path.ts";
import { keyFilesOf } from "../policy/ssh-rules.ts";
import { confinedEnvironment } from "../processes/environment.ts";
import { AutorunAuthors } from "./autorun-author.ts";
import { AutorunWatch } from "./autorun-report.ts";
import type { Cell, Confinement, MountedClone } from "./backend.ts";
import { placeOf } from "./choose-backend.ts";
import { explainOverlays, layersOf, lineToOutdateBuilds } from "./clone-overlays.ts";
import { denialsIn } from "./denials.ts";
import { Guards } from "./guards.ts";
import { installGate } from "./histories/git-gate.ts";
import { JobActivity } from "./job-activity.ts";
import { JobSettings } from "./job-settings.ts";
import { startSweeper } from "./linux/sweeper.ts";
import { listedPorts, servedPorts } from "./loopback-relays.ts";
import { networkDenialsIn } from "./network-denials.ts";
import { openScope, type ScopeProxy } from "./open-scope.ts";
import { OutsiderCaches } from "./outsider-caches.ts";
import { readOwnerSettings, readSettingsForOutsiders } from "./owner-settings.ts";
import { lineToRefreshIndex } from "./refresh-index.ts";
import { boundsOf } from "./refusals.ts";
import { Scopes } from "./scopes.ts";
import { FIRST_GRADLE_HOME, GradleHomes } from "./toolchains/gradle-homes.ts";
import { Toolchains } from "./toolchains/toolchains.ts";
import type { Surveyor } from "./view/surveyor.ts";
import type { Place, View } from "./view/view.ts";
import { watchedJob } from "./watch-record.ts";

const CACHE = "/run/farhand/cache";

interface Folders {
  /** This keeper's own folder, which lasts as long as the keeper. */
  keeper: string;
  /** The daemon's folder. */
  state: string;
  scopes: string;
  caches: string;
}

interface Caches {
  source: string;
  /** Relative to the cache. */
  gradleHome: string;
  release(): void;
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
  /** Like `readable`, but the job must also be able to connect to the sockets in them. */
  withSockets: string[];
  whileMounting?: Confinement["whileMounting"];
}

/** One command's sandbox, from before its start until after its end. */
export interface Confined {
  view: View;
  /** Returns the view that the job would get now. After the job's end, the autorun report reuses that view. */
  lookAgain(hasEnded: boolean): Promise<View>;
  /** Farhand's own folders that the job can write in, such as its /tmp. */
  writable: string[];
  tmp: Place;
  /** All that the job sees besides its view. */
  places(): Place[];
  /** The folder that must come first on the job's PATH. Undefined on a machine without git. */
  gitGate: string | undefined;
  proxyPort: number | undefined;
  environment: Record<string, string>;
  run: Cell["run"];
  dial(port: number, host?: string): Promise<Duplex | undefined>;
  /** Releases everything, and returns notes on what the sandbox refused or undid. */
  finish(outcome: { lastOutput: string; failed: boolean }): Promise<string[]>;
}

/** Confines the commands of one keeper. */
export class Sandbox {
  readonly #folders: Folders;
  readonly #surveyor: Surveyor;
  readonly #scopes: Scopes;
  /** Outsiders get a separate settings folder, because a job can read the whole of its own. */
  readonly #setups: Record<"owner" | "outsider", { jobSettings: JobSettings; toolchains: Toolchains }>;
  readonly #outsiderCaches: OutsiderCaches;
  readonly #gradleHomes = new GradleHomes();
  readonly #guards = new Guards();
  readonly #gitGate: string | undefined;

  constructor(folders: Folders, surveyor: Surveyor, proxy: ScopeProxy) {
    mkdirSync(folders.keeper, { recursive: true, mode: 0o700 });
    if (process.platform === "linux") startSweeper();
    this.#folders = folders;
    this.#surveyor = surveyor;
    this.#scopes = new Scopes((id) => openScope(id, folders.keeper, proxy), folders.scopes);
    this.#outsiderCaches = new OutsiderCaches(folders.scopes);
    const gate = join(dirname(folders.scopes), "git-gate");
    this.#gitGate = installGate(gate) ? gate : undefined;
    const setup = (name: string, read: typeof readOwnerSettings) => {
      const place = this.#place(join(folders.keeper, name), "/run/farhand/settings", "read");
      return { jobSettings: new JobSettings(place, read), toolchains: new Toolchains(place) };
    };
    this.#setups = {
      owner: setup("settings", readOwnerSettings),
      outsider: setup("outsider-settings", readSettingsForOutsiders),
    };
  }

  async confine({ whileMounting, ...asked }: Request): Promise<Confined> {
    const { job, command, cwd, policy, profile, reach, readable, withSockets } = asked;
    const scope = this.#scopes.use(job.scope);
    const freePorts = scope.relays.reserve(command.ports);
    const { jobSettings, toolchains } = this.#setups[reach.isOutsiders ? "outsider" : "owner"];
    let caches: Caches | undefined;
    const release = () => {
      caches?.release();
      freePorts();
      scope.release();
    };
    try {
      const isFolderProgram = job.operation.case === "folderWork";
      // The folder program sees the workspaces, so it must read nothing that the task wrote, such as /tmp/.gitconfig.
      const tmp = this.#place(isFolderProgram ? madeFolder(dirname(scope.tmp), "program") : scope.tmp, "/tmp", "write");
      caches = isFolderProgram ? undefined : this.#cachesFor(job, scope.tmp);
      const cache = caches && profile.workspaces === "write" ? this.#place(caches.source, CACHE, "write") : undefined;
      const given = [
        ...readable.concat(this.#gitGate ?? []).map((path): Place => ({ source: path, path, access: "read" })),
        ...withSockets.map((path): Place => ({ source: path, path, access: "read", connects: true })),
      ];
      const { clone, ownFolder = "" } = reach;
      // Git is never run outside a sandbox in a scope's own folder, whose settings are the task's.
      const checkout = clone?.original ?? (ownFolder && contains(ownFolder, cwd) ? "/" : cwd);
      const settings = await jobSettings.for(checkout, policy.hidden);
      const network = profile.network === "proxy";
      const proxyPort = network ? await scope.sandbox.proxyPort() : undefined;
      const withHooks = { ...profile, read: [...profile.read, ...settings.readable] };
      // Seatbelt refuses a path whether or not it exists. The folder program must be able to undo a file job anywhere.
      const freezes = process.platform === "linux" && job.operation.case === "command";
      const isOwnProgram = job.operation.case !== "command";
      const keyFiles = keyFilesOf(policy);
      const request = { policy, profile: withHooks, reach, subject: { start: cwd, freezes }, isOwnProgram, keyFiles };
      const survey = (afresh: boolean) => this.#surveyor.survey({ ...request, afresh });
      const firstView = await survey(false);
      const view = async (afresh: boolean) => (afresh ? survey(true) : firstView);
      const tools = await toolchains.prepare({
        cwd,
        profile: reach.isOutsiders ? { ...profile, write: [] } : profile,
        view: firstView,
        cache,
        tmp,
        gradleHome: caches?.gradleHome ?? FIRST_GRADLE_HOME,
        proxyPort,
      });
      const places = [tmp, jobSettings.place, ...given, ...tools.places];
      const environment = {
        ...confinedEnvironment(command),
        ...settings.variablesFor(clone ? [] : (firstView.sources?.hiddenFiles ?? [])),
        TMPDIR: tmp.path,
        GIT_CONFIG_GLOBAL: join(tmp.path, ".gitconfig"),
        ...tools.variables,
      };
      const listed = network ? listedPorts(policy.hosts, tools.variables.GOPROXY ?? "") : [];
      const served = servedPorts(listed, scope.relays.ports);
      const overlays = clone ? overlaysOf(ownFolder) : [];
      const layers = clone && layersOf(clone, overlays);
      const { ports, pty, takesInput } = command;
      const machinePorts = served.map(({ port }) => port);
      // Each extra macOS permission lets traffic bypass the proxy, so only the owner's jobs get them.
      const openings = { ...profile.macos, ...(command.profile === MACOS_TRUST && { trustService: true }) };
      const macos = { tmp: tmp.path, ...(job.trust === Trust.OWNER && openings) };
      const confinement = { view, whileMounting, places, layers, network, ports, machinePorts, macos, pty, takesInput };
      const cell = await scope.sandbox.prepare(confinement);
      const stopGuarding = this.#guards.watch(cell, job.ticket?.id);
      const activity = new JobActivity();
      const authors = new AutorunAuthors(command.line, activity);
      const watched = watchedJob({
        ...{ id: job.ticket?.id ?? "", line: command.line, cwd, view: cell.view, request },
        ...{ state: this.#folders.state, own: reach.boundedBy },
      });
      let lastView: View | undefined;
      const stampsNow = async (afresh: boolean) =>
        (afresh ? undefined : lastView?.autorun?.stamps) ?? this.#surveyor.autorunStamps(watched.request);
      const lastSurvey = () => this.#surveyor.survey({ ...request, afresh: false, since: watched.startedAt });
      const authorOf = (path: string) => authors.of(path);
      const autorun = new AutorunWatch(watched, { stampsNow, authorOf, protect: cell.protect });
      return {
        view: cell.view,
        writable: places.filter(({ access }) => access === "write").map(({ source }) => source),
        tmp,
        places: () => places.concat(cell.scratch ?? []),
        gitGate: this.#gitGate,
        async lookAgain(hasEnded) {
          if (!hasEnded) return survey(false);
          lastView = await lastSurvey();
          return lastView;
        },
        proxyPort,
        environment,
        async run(order, onOutput) {
          if (network) await scope.relays.update(served);
          const first = clone
            ? await lineToOutdateBuilds(clone, overlays)
            : lineToRefreshIndex(command.line, cwd, cell.view);
          const start = (output: typeof onOutput) => cell.run({ ...order, line: first + order.line }, output);
          autorun.start();
          return cell.view.autorun ? activity.follow(start, onOutput) : start(onOutput);
        },
        dial: async (port, host) => (scope.relays.ports.includes(port) ? undefined : scope.sandbox.dial(port, host)),
        async finish({ lastOutput, failed }) {
          const ofOverlays =
            failed && clone && cell.layersRoot ? explainOverlays(clone, overlays, cell.layersRoot, lastOutput) : [];
          // Runs before `discard`, which starts to build the next sandbox and would slow the search.
          const ofAutorun = await autorun.finish();
          cell.discard();
          release();
          const run = { view: cell.view, bounds: boundsOf(policy, clone), cwd, failed };
          const reached = { line: command.line, failed, proxyPort, listed, relayed: scope.relays.ports };
          return [
            ...stopGuarding(),
            ...ofAutorun,
            ...ofOverlays,
            ...denialsIn(lastOutput, run),
            ...networkDenialsIn(lastOutput, reached),
          ];
        },
      };
    } catch (error) {
      release();
      throw error;
    }
  }

  /**
   * Mounts a clone with its overlays, for a file job or an unconfined command. Returns undefined on systems where
   * clones keep their own path.
   */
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
    return { source, path: placeOf(source, wanted), access };
  }

  /** Only the owner's jobs share their caches. */
  #cachesFor({ trust, scope }: Job, tmp: string): Caches {
    if (trust !== Trust.OWNER) return { ...this.#outsiderCaches.use(tmp), gradleHome: FIRST_GRADLE_HOME };
    const source = madeFolder(this.#folders.caches, "owner");
    const { path, release } = this.#gradleHomes.take(scope);
    return { source, gradleHome: path, release };
  }
}

function madeFolder(parent: string, name: string): string {
  mkdirSync(join(parent, name), { recursive: true, mode: 0o700 });
  return join(parent, name);
}
