/**
 * Scans the owner's folder before and after each job that works in place. Changes made between two jobs count as the
 * owner's, and undo leaves them alone.
 */
import { join } from "node:path";
import { type Job, JobState, Reach } from "../../common/gen/farhand/v1/job_pb.ts";
import type { Grant } from "../../common/gen/farhand/v1/keeper_pb.ts";
import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import { asText, nameOf } from "../folders/file-names.ts";
import type { IsHidden } from "../folders/hidden.ts";
import { changedBy } from "../folders/in-place/authors.ts";
import { targetsOf } from "../folders/in-place/command-targets.ts";
import { CommandWatch } from "../folders/in-place/command-watch.ts";
import { differencesAt, differencesIn } from "../folders/in-place/differences.ts";
import { addToHistory, readHistory } from "../folders/in-place/history.ts";
import { keepOwnersEdits } from "../folders/in-place/keep-owners-edits.ts";
import type { Journal } from "../jobs/journal.ts";
import { hasHiddenName, hiddenTest } from "../policy/hidden-names.ts";
import { readBounds } from "../policy/in-place-bounds.ts";
import { ownFolderOf } from "../policy/own-folder.ts";
import type { Policy } from "../policy/policy.ts";
import { contains, relativeName } from "../policy/real-path.ts";
import { workspaceRoots } from "../policy/workspace-roots.ts";

export class InPlaceWatch {
  readonly #journal: Journal;
  readonly #home: string;
  readonly #policy: () => Policy;
  readonly #lastLooks = new Map<string, Promise<void>>();
  /** For each scope that has a command running. */
  readonly #watches = new Map<string, CommandWatch>();

  constructor(journal: Journal, home: string, policy: () => Policy) {
    this.#journal = journal;
    this.#home = home;
    this.#policy = policy;
  }

  /** For a command, a write or an edit. If this fails, the job must not run. */
  before(job: Job, grant: Grant): Promise<void> {
    return this.#inTurn(job, () => this.#look(job, grant, "before"));
  }

  after(job: Job, grant: Grant, hasSucceeded = false): Promise<void> {
    // If this scan fails, the job stays listed as running, so the next scan finds its changes.
    return this.#inTurn(job, () => this.#look(job, grant, "after", hasSucceeded)).catch((error) =>
      log.warn(`Can't record what a job changed: ${messageOf(error)}.`, { job: grant.jobId }),
    );
  }

  async around<Result>(job: Job, grant: Grant, work: () => Promise<Result>): Promise<Result> {
    await this.before(job, grant);
    return work().finally(() => this.after(job, grant));
  }

  async #inTurn({ scope, reach }: Job, look: () => Promise<void>): Promise<void> {
    if (reach !== Reach.IN_PLACE) return;
    const turn = (this.#lastLooks.get(scope) ?? Promise.resolve()).then(look, look);
    this.#lastLooks.set(scope, turn);
    await turn.finally(() => this.#lastLooks.get(scope) === turn && this.#lastLooks.delete(scope));
  }

  async #look(
    { scope, operation }: Job,
    { jobId, path }: Grant,
    moment: "before" | "after",
    hasSucceeded = false,
  ): Promise<void> {
    const own = ownFolderOf(scope, this.#home);
    const seen = (await this.#watches.get(scope)?.stop()) ?? new Map();
    this.#watches.delete(scope);
    const bounds = readBounds(own);
    const command = operation.case === "command" ? operation.value : undefined;
    if (!bounds) return;
    const { top } = bounds;
    const history = readHistory(own, { compact: true });
    const ended = history.running.find((each) => each.jobId === jobId);
    if (ended && command && hasSucceeded) Object.assign(ended, targetsOf(command.line, path, top, true));
    const isHidden = this.#hiddenTest(top);
    const file = nameOf(relativeName(top, path));
    const differences = command
      ? await differencesIn(bounds, history, isHidden)
      : contains(top, path)
        ? differencesAt(file, bounds, history, isHidden)
        : [];

    const files =
      !command && moment === "after"
        ? differences.map((difference) => changedBy("task", difference))
        : history.running.length > 0
          ? await new CommandWatch({ own, bounds, history, isHidden }, seen).settle(differences, command !== undefined)
          : await keepOwnersEdits(own, bounds, differences);
    // If a command's keeper was killed, no scan followed the command. It is dropped from the list here.
    const running = history.running.filter(
      (other) => other.jobId !== jobId && (!command || this.#journal.find(other.jobId)?.state === JobState.RUNNING),
    );
    if (moment === "before") {
      const targets = command ? targetsOf(command.line, path, top) : { ...targetsOf("", top, top), writes: [file] };
      running.push({ jobId, startedAt: Date.now(), ...targets });
    }
    addToHistory(own, { files, running });
    if (!running.some((other) => this.#isRunningCommand(other.jobId))) return;
    for (const [name, record] of files) {
      history.files.set(name, record);
      seen.delete(name);
    }
    const watch = new CommandWatch({ own, bounds, history: { ...history, running }, isHidden }, seen);
    watch.start((error) => log.warn(`Can't watch the folder of a task: ${messageOf(error)}.`, { job: jobId }));
    this.#watches.set(scope, watch);
  }

  #isRunningCommand(jobId: string): boolean {
    const record = this.#journal.find(jobId);
    return record?.state === JobState.RUNNING && Boolean(record.isCommand);
  }

  #hiddenTest(top: string): IsHidden {
    const { hidden, workspaces } = this.#policy();
    const [test, roots] = [hiddenTest(hidden), workspaceRoots(workspaces).map(({ real }) => real)];
    return (name, isFolder) => hasHiddenName(test, roots, join(top, asText(name)), isFolder);
  }
}
