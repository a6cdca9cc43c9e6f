import { createHash, randomBytes } from "node:crypto";
import { existsSync, mkdirSync, realpathSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { writePrivateFile } from "../../../common/atomic-write.ts";
import { makeTemporaryFolder } from "../../processes/temporary-folder.ts";
import { sshFailuresIn } from "./failures.ts";
import { includeIn, loginVariables, type Share, signingConfig, sshConfig, UNSIGNED } from "./job-settings.ts";
import { type AgentParts, RestrictedAgent } from "./restricted-agent.ts";

/** A socket's path is limited to 103 bytes on macOS and 107 on Linux, of which the names in this file take 46 and 49. */
const LONGEST_TEMPORARY_FOLDER = 57;

/** One sandboxed command's access to the owner's SSH keys. */
export interface SshPass {
  /** The job must be able to read these folders, and to connect to the sockets in them. */
  folders: string[];
  /**
   * The variables to add to `others`, the job's other variables. `workFolders` hold the repositories that the job is
   * meant to work in.
   */
  environment(others: Record<string, string>, workFolders: string[]): Record<string, string>;
  /** What the job's agent refused, or else why ssh or signing failed. */
  explain(outcome: { lastOutput: string; failed: boolean }): string[];
  close(): void;
}

interface Request extends Pick<AgentParts, "job" | "scope" | "mayLogIn"> {
  isOwners: boolean;
  /** For files that any job may read. */
  sharePublicly: Share;
}

type Machine = Pick<AgentParts, "policy" | "audit" | "hiddenFolder">;

const nameFor = (text: string) => createHash("sha256").update(text).digest("hex").slice(0, 12);

/** Gives the jobs of one keeper their agents. */
export class SshAccess {
  readonly #machine: Machine;
  #folder: string | undefined;

  constructor(machine: Machine) {
    this.#machine = machine;
  }

  async admit({ isOwners, sharePublicly, ...job }: Request): Promise<SshPass> {
    const policy = this.#machine.policy();
    const logsIn = job.mayLogIn && Object.keys(policy.sshLogins).length > 0;
    const signing = policy.signing?.keys.length ? policy.signing : undefined;
    const failuresIn: SshPass["explain"] = (outcome) => sshFailuresIn(outcome, policy, isOwners);
    const unsigned = sharePublicly(UNSIGNED);
    if (!isOwners || !(logsIn || signing)) {
      return {
        folders: [],
        environment: (others, folders) => includeIn(folders, unsigned, others),
        explain: failuresIn,
        close() {},
      };
    }

    // A scope's jobs all get the same folder, so that their sandboxes can be built ahead.
    const folder = join(this.#ownFolder(), nameFor(job.scope));
    mkdirSync(folder, { recursive: true, mode: 0o700 });
    const share: Share = (content) => {
      const path = join(folder, nameFor(content));
      if (!existsSync(path)) writePrivateFile(path, content);
      return path;
    };
    const sshSettings = logsIn ? share(sshConfig(policy.sshLogins, share)) : undefined;
    const gitSettings = signing ? share(signingConfig(signing, share)) : unsigned;
    const socket = join(folder, randomBytes(4).toString("hex"));
    const agent = new RestrictedAgent({ ...this.#machine, ...job });
    await agent.listen(socket);
    return {
      folders: [folder],
      environment: (others, workFolders) => ({
        SSH_AUTH_SOCK: socket,
        ...(sshSettings && others.HTTPS_PROXY && loginVariables(sshSettings, others.HTTPS_PROXY)),
        ...includeIn(workFolders, gitSettings, others),
      }),
      explain: (outcome) => (agent.refusals.length > 0 ? agent.refusals : failuresIn(outcome)),
      close: () => agent.close(),
    };
  }

  close(): void {
    if (this.#folder) rmSync(this.#folder, { recursive: true, force: true });
  }

  /**
   * The system may clear old temporary files while a keeper is still running, and anyone may then take the folder's
   * name.
   */
  #ownFolder(): string {
    if (this.#folder && statSync(this.#folder, { throwIfNoEntry: false })?.uid === process.getuid?.())
      return this.#folder;
    const usual = realpathSync(tmpdir());
    const parent = Buffer.byteLength(usual) <= LONGEST_TEMPORARY_FOLDER ? usual : realpathSync("/tmp");
    this.#folder = makeTemporaryFolder("s", parent);
    return this.#folder;
  }
}
