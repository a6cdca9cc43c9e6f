/** Masks hidden values in what jobs send to the brain, and stops a job from overwriting a value with its mask. */
import { delimiter, join, resolve } from "node:path";
import type { Command } from "../../common/gen/farhand/v1/job_pb.ts";
import { messageOf, Problem } from "../../common/problem.ts";
import { sightingOf } from "../files/sightings.ts";
import type { Journal } from "../jobs/journal.ts";
import type { StatePaths } from "../jobs/state-folder.ts";
import type { Policy } from "../policy/policy.ts";
import { GitLog } from "../sandbox/histories/git-log.ts";
import { JobHistories } from "../sandbox/histories/job-histories.ts";
import type { Confined } from "../sandbox/sandbox.ts";
import { scopeFolderOf } from "../sandbox/scope-folders.ts";
import type { View } from "../sandbox/view/view.ts";
import { HiddenHistories } from "../secrets/hidden-history.ts";
import { type CredentialSources, HiddenValues } from "../secrets/hidden-values.ts";
import { MARK } from "../secrets/masker.ts";
import { MASKED_NOTE, masked, OutputMask, searchFor } from "../secrets/output-mask.ts";
import type { ByteFilter } from "../secrets/scrubber.ts";

/** How long output may be held back. Short on a terminal, where a person waits for the echo of each key. */
const PATIENCE_MS = { pipe: 250, terminal: 20 };
/** Most commands end this soon after they print, and then need only one more search of the workspaces. */
const LOOK_DELAY_MS = 50;
const MAX_NAMED_PATHS = 200;
const NO_SOURCES = { hiddenFiles: [], gitSettings: [], repositories: [] };

/** One command's output, on its way to the spool. */
export interface OutputFilter {
  push(data: Uint8Array): void;
  /** Flushes the remaining output, and returns notes for the job's result. */
  end(): Promise<string[]>;
}

export type FilterMaker = (emit: (data: Uint8Array) => void) => OutputFilter;

/** The command must be given this `environment`. */
export type CommandFilter = FilterMaker & { environment: Record<string, string> };

/** Returns the same buffer if it holds no hidden value. */
export type Mask = (bytes: Buffer) => Buffer;

/** `lacksHistory`: the values of old commits aren't all known yet. */
export type TextMask = Mask & { lacksHistory: boolean };

interface Surroundings extends Pick<Confined, "view" | "lookAgain" | "places" | "tmp" | "gitGate" | "environment"> {
  policy: Policy;
  /** The owner's folder that the job starts in. For a job in a clone, the matching folder in the original checkout. */
  folder: string;
}

type TextSurroundings = Pick<Surroundings, "view" | "policy" | "folder"> & Partial<Surroundings>;

export class Masking {
  readonly #journal: Journal;
  readonly #values = new HiddenValues();
  readonly #histories: HiddenHistories;
  readonly #scopes: string;

  constructor(journal: Journal, { folder, scopes }: Pick<StatePaths, "folder" | "scopes">) {
    this.#scopes = scopes;
    this.#journal = journal;
    this.#histories = new HiddenHistories(join(folder, "hidden-history"));
  }

  get isSearching(): boolean {
    return this.#histories.isSearching;
  }

  /** Reads a view's hidden files early. A job still checks each for changes. */
  readAhead({ sources = NO_SOURCES }: View): void {
    try {
      this.#values.inFiles(sources);
    } catch {
      // The job reads the files again, meets the same error, and reports it.
    }
  }

  /** `exposed` masks the job's own secrets. Without `surroundings`, nothing else is masked. */
  async forCommand(
    scope: string,
    command: Command,
    exposed: ByteFilter | undefined,
    surroundings?: Surroundings,
  ): Promise<CommandFilter> {
    const takesInput = command.pty || command.takesInput;
    const watch = surroundings && (await this.#watch(scope, command.line, surroundings));
    const filter: FilterMaker = (output) => {
      let isNoted = false;
      const emit = (data: Uint8Array) => {
        const showsSecret = () =>
          command.secrets.length > 0 && Buffer.from(data.buffer, data.byteOffset, data.length).includes(MARK);
        if (!isNoted && (hidden?.hasMasked || showsSecret())) {
          this.#shownTo(scope).record(MARK);
          isNoted = true;
        }
        output(data);
      };
      watch?.log.start();
      const hidden =
        watch &&
        new OutputMask({
          ...watch,
          delayMs: takesInput ? 0 : LOOK_DELAY_MS,
          patienceMs: command.pty ? PATIENCE_MS.terminal : PATIENCE_MS.pipe,
          emit,
        });
      const pass = (data: Uint8Array) => data.length > 0 && (hidden ? hidden.push(data) : emit(data));
      return {
        push: (data) => void pass(exposed ? exposed.push(data) : data),
        async end() {
          if (exposed) pass(exposed.end());
          await hidden?.end();
          watch?.close();
          return [
            hidden?.hasMasked && MASKED_NOTE,
            hidden?.withheldFor &&
              `The rest of the output is withheld, because it couldn't be masked. ${hidden.withheldFor}`,
            watch?.refusal(),
          ].flatMap((note) => note || []);
        },
      };
    };
    return Object.assign(filter, { environment: watch?.environment ?? {} });
  }

  /**
   * Returns a mask for complete text, such as a file's. With `quotesHistory`, it first waits for the newest commits to
   * be searched.
   */
  async forText(scope: string, surroundings: TextSurroundings, { quotesHistory = false } = {}): Promise<TextMask> {
    const histories = this.#historiesFor(scope, surroundings);
    const isKnown = await histories.coverOwnFolder(quotesHistory ? 0 : undefined);
    const values = [...this.#values.inFiles(surroundings.view.sources ?? NO_SOURCES), ...histories.values];
    const mask: Mask = (bytes) => {
      if (values.length === 0) return bytes;
      const shown = masked(bytes, searchFor(values));
      if (shown !== bytes) this.#shownTo(scope).record(MARK);
      return shown;
    };
    return Object.assign(mask, { lacksHistory: !isKnown });
  }

  /** Throws if the scope has been shown a mask, and `written` holds more masks than the text that it replaces. */
  requireNoNewMask(scope: string, written: string, replaced: () => string = () => ""): void {
    const count = (text: string) => text.split(MARK.toString()).length - 1;
    if (count(written) === 0 || !this.#shownTo(scope).exists() || count(written) <= count(replaced())) return;
    throw new Problem(
      `${MARK} stands for a value that you can't see, and writing it would replace that value. Nothing was changed.`,
      "Edit only the text around it, or copy the file with a command. For the word itself, have a command join its parts.",
    );
  }

  /**
   * Records whether the scope has been shown a mask. The journal stores this with the files that the scope has seen,
   * under a name that no file has.
   */
  #shownTo(scope: string) {
    return sightingOf(this.#journal, scope, MARK.toString());
  }

  #historiesFor(scope: string, surroundings: TextSurroundings): JobHistories {
    const scopeFolder = scopeFolderOf(this.#scopes, scope);
    return new JobHistories(this.#histories, { places: () => [], ...surroundings, scopeFolder });
  }

  /** Tracks the hidden files that a command could print, and the repositories that it opens. */
  async #watch(scope: string, line: string, surroundings: Surroundings) {
    const { view, tmp, gitGate, environment } = surroundings;
    const histories = this.#historiesFor(scope, surroundings);
    let [sources, refusal]: [CredentialSources, string?] = [view.sources ?? NO_SOURCES];
    const log = new GitLog(tmp, {
      opened: (path, isHarmless) => histories.opened(path, isHarmless),
      // If this fails, the check before the job's next output tries again.
      cloned: () => histories.coverCloned().catch(() => {}),
      async ask(path) {
        const cause = await histories.ask(path).catch(messageOf);
        if (!cause) return undefined;
        refusal = `${cause}. Git could print their values, so it didn't run. Other commands work.`;
        return refusal;
      },
    });
    const glance = () => [...this.#values.inFiles(sources), ...histories.values];
    histories.named(pathsIn(line, surroundings.folder));
    await histories.coverOwnFolder();
    return {
      ...{ log, glance, values: glance(), refusal: () => refusal },
      environment: { ...log.environment, ...(gitGate && { PATH: gitGate + delimiter + environment.PATH }) },
      async look(ended: AbortSignal) {
        log.read();
        const surveying = surroundings.lookAgain(ended.aborted).then((now) => {
          sources = now.sources ?? NO_SOURCES;
        });
        // If the search fails, carry on with the hidden files that are already known.
        await Promise.all([histories.catchUp(ended), surveying.catch(rethrowProblem)]);
        return glance();
      },
      /** Even a job that printed nothing may have saved an old version of a file for the next job to print. */
      close() {
        log.read();
        log.close();
        histories.noteOpened();
      },
    };
  }
}

/** Every word of a line that could be a path, also inside quotes, as in a script for `node -e`. */
function pathsIn(line: string, folder: string): string[] {
  const [words, quoted] = [line.match(/[^\s'"`=:,;&|<>()]+/g) ?? [], line.match(/'[^']*'|"[^"]*"/g) ?? []];
  const all = new Set([...words, ...quoted.map((text) => text.slice(1, -1))]);
  return [...all].slice(0, MAX_NAMED_PATHS).map((word) => resolve(folder, word));
}

function rethrowProblem(error: unknown): void {
  if (error instanceof Problem) throw error;
}
