import { mkdirSync, readdirSync, rmSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join, relative, resolve } from "node:path";
import { type Command, type Job, Trust } from "../../common/gen/farhand/v1/job_pb.ts";
import type { Grant } from "../../common/gen/farhand/v1/keeper_pb.ts";
import { Problem } from "../../common/problem.ts";
import type { Authorities } from "../egress/admitted-job.ts";
import type { Egress } from "../egress/egress.ts";
import { SshAccess, type SshPass } from "../egress/ssh/ssh-access.ts";
import { workFoldersOf } from "../egress/ssh/work-folders.ts";
import type { StatePaths } from "../jobs/state-folder.ts";
import { DiskWatch } from "../limits/disk-watch.ts";
import { limitsOf, threadCapOf } from "../limits/limits.ts";
import { overlaysOf } from "../policy/overlay-record.ts";
import { attachmentsOf, borrowedFolder, type JobReach, OWN_FOLDER_VARIABLE, reachOf } from "../policy/own-folder.ts";
import { loadProfile, type Profile } from "../policy/profile.ts";
import { contains, isFolder, realPath } from "../policy/real-path.ts";
import { commandEnvironment } from "../processes/environment.ts";
import { startPipedShell } from "../processes/piped-shell.ts";
import { TREE_VARIABLE, treeIdOf } from "../processes/process-tree.ts";
import { type Shell, type ShellOptions, shellInvocation } from "../processes/shell.ts";
import { makeSpare, startFromSpare } from "../processes/spare-shell.ts";
import { startTerminalShell } from "../processes/terminal-shell.ts";
import type { MountedClone } from "../sandbox/backend.ts";
import { lineToOutdateBuilds } from "../sandbox/clone-overlays.ts";
import { locateInClone, type PermittedFile, requireAccess } from "../sandbox/file-access.ts";
import { boundsOf } from "../sandbox/refusals.ts";
import { type Confined, Sandbox } from "../sandbox/sandbox.ts";
import { Surveyor } from "../sandbox/view/surveyor.ts";
import { type Rule, ruleAt, type View } from "../sandbox/view/view.ts";
import type { CredentialSources } from "../secrets/hidden-values.ts";
import type { CommandFilter, FilterMaker, Mask, Masking, TextMask } from "./masking.ts";

const FOLDER_ENDING = ".sandbox";

/** A command that is ready to start. */
export interface Launch {
  start(onOutput: ShellOptions["onOutput"]): Promise<Shell>;
  filter: FilterMaker;
  /** Undefined for one of Farhand's own programs. */
  disks: DiskWatch | undefined;
  /** Only for a sandboxed command. */
  sources?: CredentialSources | undefined;
  /** Only where the command's scope has a private network. */
  dial?: Confined["dial"] | undefined;
  /** `path` must have its symlinks resolved. */
  canRead(path: string): boolean;
  /** Must be called even if the command never started. Returns what the sandbox and the proxy refused. */
  finish: Confined["finish"];
}

/** One of Farhand's own programs. It has no network. */
export interface OwnProgram {
  /** What it needs to read in order to start. */
  files: string[];
  /** Its shell line, given the paths that the sandbox hides from it. */
  line(hidden: Rule[]): string;
  /** Set if a model reads the program's output, which may hold hidden values from files or from git's history. */
  filter?(masking: Promise<TextMask>): FilterMaker;
}

type Machine = Omit<Authorities, "isPublic"> & { paths: StatePaths; masking: Masking };

/** Turns a grant into the conditions that a job runs under: its sandbox, its network access and its secrets. */
export class Launcher {
  readonly #keeperId: string;
  readonly #machine: Machine;
  readonly #surveyor: Surveyor;
  readonly #ssh: SshAccess;
  #loading: Promise<Egress> | undefined;
  #egress: Egress | undefined;
  #sandbox: Sandbox | undefined;

  constructor(keeperId: string, machine: Machine) {
    this.#keeperId = keeperId;
    this.#machine = machine;
    this.#surveyor = new Surveyor(machine.paths);
    const { policy, audit, paths } = machine;
    this.#ssh = new SshAccess({ policy, audit, hiddenFolder: join(realPath(paths.keepers), keeperId + FOLDER_ENDING) });
    clearDeadKeepersFolders(machine.paths.keepers);
  }

  /** Does a file job's `work` on its file, or throws a Denial. */
  async withFile<Result>(
    job: Job,
    grant: Grant,
    access: "read" | "write",
    work: (file: PermittedFile, mask: Mask) => Result,
  ) {
    const asked = resolve(grant.path);
    if (access === "read" && contains(attachmentsOf(job.scope, this.#machine.paths.home), asked))
      return work({ path: asked, location: asked }, (bytes) => bytes);
    const policy = this.#machine.policy();
    const reach = this.#reachOf(job, grant);
    const { clone } = reach;
    const mounted = await this.#mountClone(job, reach);
    try {
      const { path } = grant;
      const profile = loadProfile(grant.profile, this.#machine.paths.home);
      const file = clone ? locateInClone(path, clone, mounted?.root ?? "") : { path, location: path };
      const view = await this.#surveyor.survey({ policy, profile, reach, subject: { file: file.path, access } });
      requireAccess(file, access, view, boundsOf(policy, clone));
      return work(
        file,
        await this.#machine.masking.forText(job.scope, { view, policy, folder: clone?.original ?? path }),
      );
    } finally {
      mounted?.release();
    }
  }

  /** With `program`, the command is one of Farhand's own. */
  prepare(job: Job, command: Command, grant: Grant, program?: OwnProgram): Promise<Launch> {
    if (!grant.unconfined) return this.#prepareConfined(job, command, grant, program);
    return this.#prepareUnconfined(job, command, grant, program);
  }

  /** Whether the job's scope can be given overlays of folders in the one where the job starts. */
  async canOverlay(job: Job, { keepsPath, path }: Grant): Promise<boolean> {
    return keepsPath && this.#sandboxFor(await this.#loadEgress()).canOverlay(job.scope, path);
  }

  /** Call just before the keeper exits. Its exit ends every sandbox. */
  close(): void {
    this.#egress?.close();
    this.#ssh.close();
    rmSync(join(this.#machine.paths.keepers, this.#keeperId + FOLDER_ENDING), { recursive: true, force: true });
  }

  async #prepareConfined(job: Job, command: Command, grant: Grant, program?: OwnProgram): Promise<Launch> {
    const { paths, policy, masking } = this.#machine;
    const profile: Profile = { ...loadProfile(grant.profile, paths.home), ...(program && { network: "none" }) };
    const reach = this.#reachOf(job, grant);
    this.#surveyor.expect(reach);
    const egress = await this.#loadEgress();
    let [confined, filter, ssh]: [Confined?, (FilterMaker & Partial<CommandFilter>)?, SshPass?] = [];
    const pass = await this.#admit(egress, job, command, grant, async (port) => confined?.dial(port));
    try {
      if (!program) {
        ssh = await this.#ssh.admit({
          job: grant.jobId,
          scope: job.scope,
          isOwners: job.trust === Trust.OWNER,
          mayLogIn: profile.network === "proxy",
          sharePublicly: pass.share,
        });
      }
      // The borrowed folder holds hard links to the owner's files, so even the folder program may only read it.
      const borrowed = reach.ownFolder ? [borrowedFolder(reach.ownFolder)] : [];
      const attached = [attachmentsOf(job.scope, paths.home)].filter(isFolder);
      const rules = {
        policy: policy(),
        profile,
        reach,
        readable: [pass.trustFolder, ...attached, ...borrowed, ...(program?.files ?? [])],
        withSockets: ssh?.folders ?? [],
      };
      const whileMounting = program ? undefined : (view: View) => masking.readAhead(view);
      confined = await this.#sandboxFor(egress).confine({ job, command, cwd: grant.path, whileMounting, ...rules });
      const { clone } = reach;
      const folder = clone ? join(clone.original, relative(clone.path, grant.path)) : grant.path;
      const around = { ...confined, policy: rules.policy, folder };
      filter =
        program?.filter?.(masking.forText(job.scope, around, { quotesHistory: true })) ??
        (await masking.forCommand(job.scope, command, pass.mask, program ? undefined : around));
    } catch (error) {
      await confined?.finish({ lastOutput: "", failed: false });
      ssh?.close();
      pass.close();
      throw error;
    }
    const { view, proxyPort, environment, run, finish } = confined;
    const hidden = () => [...view.rules.values()].filter(({ access }) => access === "hidden");
    const line = program?.line(hidden()) ?? command.line;
    // With no network the proxy variables are useless, but the same environment also carries exposed secrets.
    const wayOut =
      proxyPort !== undefined || command.secrets.length > 0 ? pass.environment(proxyPort ?? 0, environment) : {};
    const granted = [...view.rules.values()].filter(({ access }) => access === "write");
    const forGit = ssh?.environment(wayOut, workFoldersOf(reach, policy(), granted));
    const env = { ...environment, ...wayOut, ...forGit, ...filter.environment, ...this.#marks(job, grant) };
    // What a job writes to an overlay is stored in its scope's own folder.
    const own = reach.ownFolder ? [reach.ownFolder] : [];
    const writable = [...granted.map(({ source, path }) => source ?? path), ...own, ...confined.writable];
    return {
      start: (onOutput) => run({ line, cwd: grant.path, env, threadCap: this.#threadCap(program) }, onOutput),
      disks: program ? undefined : new DiskWatch(writable, { line, cwd: grant.path }),
      filter,
      sources: view.sources,
      dial: process.platform === "linux" ? confined.dial : undefined,
      canRead: (path) => (ruleAt(view.rules, path)?.access ?? "hidden") !== "hidden",
      async finish(outcome) {
        pass.close();
        ssh?.close();
        return [...pass.refusals(), ...(ssh?.explain(outcome) ?? []), ...(await finish(outcome))];
      },
    };
  }

  async #prepareUnconfined(job: Job, command: Command, grant: Grant, program?: OwnProgram): Promise<Launch> {
    const line = program?.line([]) ?? command.line;
    const reach = this.#reachOf(job, grant);
    // The clone's real path, because a program outside the job, such as a container engine, may be told it.
    const cwd = reach.clone ? locateInClone(grant.path, reach.clone, "").location : grant.path;
    const egress = command.secrets.length > 0 ? await this.#loadEgress() : undefined;
    const proxyPort = (await egress?.loopbackPort()) ?? 0;
    const pass = egress && (await this.#admit(egress, job, command, grant));
    const env = {
      ...commandEnvironment(command),
      ...(job.trust !== Trust.OWNER && { SSH_AUTH_SOCK: "" }),
      ...pass?.environment(proxyPort),
      ...this.#marks(job, grant),
      PWD: cwd,
    };
    const { policy, paths } = this.#machine;
    // Only Linux can tell what the job wrote there from what the owner's programs did.
    const elsewhere = process.platform === "linux" ? [homedir(), "/"] : [];
    const anywhere = [cwd, ...policy().workspaces, tmpdir(), paths.folder, ...elsewhere];
    let mounted: MountedClone | undefined;
    return {
      start: async (onOutput) => {
        mounted = await this.#mountClone(job, reach);
        const { clone, ownFolder = "" } = reach;
        const shell = shellInvocation((clone ? await lineToOutdateBuilds(clone, overlaysOf(ownFolder)) : "") + line);
        const [entrance, ...flags] = mounted?.entrance ?? [];
        const inClone = entrance && {
          file: entrance,
          args: [...flags, "--chdir", cwd, "--", shell.file, ...shell.args],
          cwd: "/",
        };
        const options = { ...shell, cwd, env, threadCap: this.#threadCap(program), onOutput, ...inClone };
        if (command.pty) return startTerminalShell(options);
        return command.takesInput ? startPipedShell(options, true) : startFromSpare(options);
      },
      filter: await this.#machine.masking.forCommand(job.scope, command, pass?.mask),
      disks: program ? undefined : new DiskWatch(anywhere, { line, cwd }),
      canRead: () => true,
      async finish() {
        pass?.close();
        mounted?.release();
        // Starting a process blocks the keeper, so the spare shell is made after the job's end is reported.
        setImmediate(makeSpare);
        return pass?.refusals() ?? [];
      },
    };
  }

  #threadCap(program: OwnProgram | undefined): number | undefined {
    return threadCapOf(limitsOf(program ? {} : this.#machine.policy().limits));
  }

  #admit(egress: Egress, { scope, trust }: Job, { secrets }: Command, { jobId }: Grant, dialScope?: Confined["dial"]) {
    return egress.admit({ id: jobId, scope, trust, secrets, dialScope });
  }

  #marks(job: Job, grant: Grant): Record<string, string> {
    const { ownFolder, clone } = this.#reachOf(job, grant);
    const own = ownFolder && !clone && { [OWN_FOLDER_VARIABLE]: ownFolder };
    return { PWD: grant.path, [TREE_VARIABLE]: treeIdOf(this.#keeperId, grant.jobId), ...own };
  }

  /** Makes the scope's folder, if the job is to have it. */
  #reachOf(job: Job, { keepsPath }: Grant): JobReach {
    const reach = reachOf(job, this.#machine.paths.home, keepsPath);
    if (reach.clone && !isFolder(reach.clone.source)) throw new Problem("The task's clone is gone from the machine.");
    if (reach.ownFolder) mkdirSync(borrowedFolder(reach.ownFolder), { recursive: true, mode: 0o700 });
    return reach;
  }

  async #mountClone({ scope }: Job, { clone, ownFolder = "" }: JobReach): Promise<MountedClone | undefined> {
    if (!clone || clone.path === clone.source) return undefined;
    return this.#sandboxFor(await this.#loadEgress()).mountClone(scope, clone, ownFolder);
  }

  #loadEgress(): Promise<Egress> {
    this.#loading ??= import("../egress/egress.ts")
      .then(({ Egress }) => {
        this.#egress = new Egress(this.#machine);
        return this.#egress;
      })
      .catch((error) => {
        this.#loading = undefined;
        throw error;
      });
    return this.#loading;
  }

  #sandboxFor(egress: Egress): Sandbox {
    const { caches, folder, keepers, scopes } = this.#machine.paths;
    this.#sandbox ??= new Sandbox(
      {
        keeper: join(realPath(keepers), this.#keeperId + FOLDER_ENDING),
        state: folder,
        scopes: realPath(scopes),
        caches: realPath(caches),
      },
      this.#surveyor,
      egress,
    );
    return this.#sandbox;
  }
}

/**
 * A keeper takes its lock before it makes its folder, and the daemon removes a dead keeper's lock. So a folder with no
 * lock file belongs to a dead keeper.
 */
function clearDeadKeepersFolders(keepers: string): void {
  const names = readdirSync(keepers);
  for (const name of names.filter((name) => name.endsWith(FOLDER_ENDING))) {
    if (!names.includes(name.replace(FOLDER_ENDING, ".lock")))
      rmSync(join(keepers, name), { recursive: true, force: true });
  }
}
