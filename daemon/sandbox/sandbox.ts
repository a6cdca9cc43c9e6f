import { mkdirSync } from "node:fs";
import { join } from "node:path";
import type { Duplex } from "node:stream";
import { type Command, type Job, Trust } from "../../common/gen/farhand/v1/job_pb.ts";
import type { JobReach } from "../policy/own-folder.ts";
import type { Policy } from "../policy/policy.ts";
import type { Profile } from "../policy/profile.ts";
import { confinedEnvironment } from "../processes/environment.ts";
import type { Backend, Cell, ProxyAccess } from "./backend.ts";
import { chooseBackend } from "./choose-backend.ts";
import { denialsIn } from "./denials.ts";
import { Guards } from "./guards.ts";
import { JobSettings } from "./job-settings.ts";
import { Scopes } from "./scopes.ts";
import type { Surveyor } from "./view/survey.ts";
import type { Place } from "./view/view.ts";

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
  /** The job must be able to read it, at the same path. */
  trustFolder: string;
}

/** One command's sandbox, from before its start until after its end. */
export interface Confined {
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

  async confine({ job, command, cwd, policy, profile, reach, trustFolder }: Request): Promise<Confined> {
    const scope = this.#scopes.use(job.scope);
    try {
      const tmp = this.#place(scope.tmp, "/tmp", "write");
      const cache = profile.workspaces === "write" ? this.#cacheFor(job.trust) : undefined;
      const trust: Place = { source: trustFolder, path: trustFolder, access: "read" };
      const places = [tmp, this.#settings.place, trust, ...(cache ? [cache] : [])];
      const network = profile.network === "proxy";
      const environment = {
        ...confinedEnvironment(command),
        ...(await this.#settings.variables(cwd, policy.hidden)),
        TMPDIR: tmp.path,
        GIT_CONFIG_GLOBAL: join(tmp.path, ".gitconfig"),
        ...withCache(profile.environment, cache?.path ?? join(tmp.path, ".cache")),
      };
      const proxyPort = network ? await scope.sandbox.proxyPort() : undefined;
      const view = (afresh: boolean) => this.#surveyor.survey(policy, profile, reach, afresh);
      const { ports, pty, takesInput } = command;
      const cell = await scope.sandbox.prepare({ view, places, network, ports, pty, takesInput });
      const stopGuarding = this.#guards.watch(cell, job.ticket?.id);
      return {
        proxyPort,
        environment,
        run: cell.run,
        dial: (port) => scope.sandbox.dial(port),
        finish({ lastOutput, failed }) {
          cell.discard();
          scope.release();
          return [...stopGuarding(), ...denialsIn(lastOutput, { view: cell.view, cwd, failed })];
        },
      };
    } catch (error) {
      scope.release();
      throw error;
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
