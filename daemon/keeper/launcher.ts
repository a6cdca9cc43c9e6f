import { mkdirSync, readdirSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { Command, Job } from "../../common/gen/farhand/v1/job_pb.ts";
import type { Grant } from "../../common/gen/farhand/v1/keeper_pb.ts";
import type { Authorities } from "../egress/admitted-job.ts";
import type { Egress, Pass } from "../egress/egress.ts";
import type { StatePaths } from "../jobs/state-folder.ts";
import { type JobReach, OWN_FOLDER_VARIABLE, reachOf } from "../policy/own-folder.ts";
import { loadProfile } from "../policy/profile.ts";
import { realPath } from "../policy/real-path.ts";
import { workspaceRoots } from "../policy/workspace-roots.ts";
import { commandEnvironment } from "../processes/environment.ts";
import { startPipedShell } from "../processes/piped-shell.ts";
import { TREE_VARIABLE, treeIdOf } from "../processes/process-tree.ts";
import { type Shell, type ShellOptions, shellInvocation } from "../processes/shell.ts";
import { makeSpare, startFromSpare } from "../processes/spare-shell.ts";
import { startTerminalShell } from "../processes/terminal-shell.ts";
import { requireAccess } from "../sandbox/file-access.ts";
import { type Confined, Sandbox } from "../sandbox/sandbox.ts";
import { Surveyor } from "../sandbox/view/survey.ts";

const FOLDER_ENDING = ".sandbox";

/** A command with everything in place for its start. */
export interface Launch {
  start(onOutput: ShellOptions["onOutput"]): Promise<Shell>;
  mask: Pass["mask"] | undefined;
  /** Must be called, started or not. Says what the sandbox and the proxy refused. */
  finish: Confined["finish"];
}

type Machine = Omit<Authorities, "isPublic"> & { paths: StatePaths };

/** Turns a grant into the conditions that a job runs under: its sandbox, its way out and its secrets. */
export class Launcher {
  readonly #keeperId: string;
  readonly #machine: Machine;
  readonly #surveyor: Surveyor;
  #loading: Promise<Egress> | undefined;
  #egress: Egress | undefined;
  #sandbox: Sandbox | undefined;

  constructor(keeperId: string, machine: Machine) {
    this.#keeperId = keeperId;
    this.#machine = machine;
    this.#surveyor = new Surveyor(machine.paths);
    clearDeadKeepersFolders(machine.paths.keepers);
  }

  /** Throws a Denial unless the file job may go ahead. */
  permit(job: Job, { path, profile }: Grant, access: "read" | "write"): void {
    const policy = this.#machine.policy();
    const reach = this.#reachOf(job);
    const view = this.#surveyor.survey(policy, loadProfile(profile, this.#machine.paths.home), reach);
    const roots = workspaceRoots(policy.workspaces)
      .map(({ real }) => real)
      .concat(reach.ownFolder ?? []);
    requireAccess({ path, access }, view, { names: policy.hidden, roots });
  }

  prepare(job: Job, command: Command, grant: Grant): Promise<Launch> {
    return grant.unconfined ? this.#prepareUnconfined(job, command, grant) : this.#prepareConfined(job, command, grant);
  }

  /** For just before the keeper exits, which ends every sandbox. */
  close(): void {
    this.#egress?.close();
    rmSync(join(this.#machine.paths.keepers, this.#keeperId + FOLDER_ENDING), { recursive: true, force: true });
  }

  async #prepareConfined(job: Job, command: Command, grant: Grant): Promise<Launch> {
    const { paths, policy } = this.#machine;
    const profile = loadProfile(grant.profile, paths.home);
    const egress = await this.#loadEgress();
    let confined: Confined | undefined;
    const pass = await this.#admit(egress, job, command, grant, async (port) => confined?.dial(port));
    try {
      const rules = { policy: policy(), profile, reach: this.#reachOf(job), trustFolder: pass.trustFolder };
      confined = await this.#sandboxFor(egress).confine({ job, command, cwd: grant.path, ...rules });
    } catch (error) {
      pass.close();
      throw error;
    }
    const { proxyPort, environment, run, finish } = confined;
    // With no network the proxy's variables lead nowhere, but an exposed secret is among them.
    const wayOut = proxyPort !== undefined || command.secrets.length > 0 ? pass.environment(proxyPort ?? 0) : {};
    const env = { ...environment, ...wayOut, ...this.#marks(job, grant) };
    return {
      start: (onOutput) => run({ line: command.line, cwd: grant.path, env }, onOutput),
      mask: pass.mask,
      finish(outcome) {
        pass.close();
        return [...pass.refusals(), ...finish(outcome)];
      },
    };
  }

  async #prepareUnconfined(job: Job, command: Command, grant: Grant): Promise<Launch> {
    const egress = command.secrets.length > 0 ? await this.#loadEgress() : undefined;
    const proxyPort = (await egress?.loopbackPort()) ?? 0;
    const pass = egress && (await this.#admit(egress, job, command, grant));
    const env = { ...commandEnvironment(command), ...pass?.environment(proxyPort), ...this.#marks(job, grant) };
    return {
      start(onOutput) {
        const options = { ...shellInvocation(command.line), cwd: grant.path, env, onOutput };
        if (command.pty) return startTerminalShell(options);
        return command.takesInput ? startPipedShell(options, true) : startFromSpare(options);
      },
      mask: pass?.mask,
      finish() {
        pass?.close();
        // Starting a process holds the keeper up, so the job's end is reported first.
        setImmediate(makeSpare);
        return pass?.refusals() ?? [];
      },
    };
  }

  #admit(egress: Egress, { scope, trust }: Job, { secrets }: Command, { jobId }: Grant, dialScope?: Confined["dial"]) {
    return egress.admit({ id: jobId, scope, trust, secrets, dialScope });
  }

  #marks(job: Job, { path, jobId }: Grant): Record<string, string> {
    const { ownFolder } = this.#reachOf(job);
    const own = ownFolder && { [OWN_FOLDER_VARIABLE]: ownFolder };
    return { PWD: path, [TREE_VARIABLE]: treeIdOf(this.#keeperId, jobId), ...own };
  }

  /** Makes the scope's folder, if the job is to have it. */
  #reachOf(job: Job): JobReach {
    const reach = reachOf(job, this.#machine.paths.home);
    if (reach.ownFolder) mkdirSync(reach.ownFolder, { recursive: true, mode: 0o700 });
    return reach;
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
    const { folder, keepers } = this.#machine.paths;
    this.#sandbox ??= new Sandbox(
      {
        keeper: join(realPath(keepers), this.#keeperId + FOLDER_ENDING),
        scopes: join(realPath(folder), "scopes"),
        caches: join(realPath(folder), "caches"),
      },
      this.#surveyor,
      egress,
    );
    return this.#sandbox;
  }
}

/** A keeper has its lock from before it makes its folder, and the daemon removes the lock of a dead one. */
function clearDeadKeepersFolders(keepers: string): void {
  const names = readdirSync(keepers);
  for (const name of names.filter((name) => name.endsWith(FOLDER_ENDING))) {
    if (!names.includes(name.replace(FOLDER_ENDING, ".lock")))
      rmSync(join(keepers, name), { recursive: true, force: true });
  }
}
