/** Keeps hidden values out of what jobs give the brain, and keeps a mask from being written in a value's place. */
import { join } from "node:path";
import type { Command } from "../../common/gen/farhand/v1/job_pb.ts";
import { Problem } from "../../common/problem.ts";
import { sightingOf } from "../files/sightings.ts";
import type { Journal } from "../jobs/journal.ts";
import type { Policy } from "../policy/policy.ts";
import type { View } from "../sandbox/view/view.ts";
import { gitIntentOf, type Intent } from "../secrets/git-intent.ts";
import { HiddenValues, type ValueLists } from "../secrets/hidden-values.ts";
import { MARK } from "../secrets/masker.ts";
import { MASKED_NOTE, masked, OutputMask, searchFor } from "../secrets/output-mask.ts";
import type { ByteFilter } from "../secrets/scrubber.ts";

/** On a terminal, someone waits for the echo of each key. */
const PATIENCE_MS = { pipe: 250, terminal: 20 };
/** Most commands end this soon after they print, and then need only one more search of the workspaces. */
const LOOK_DELAY_MS = 50;
const NO_SOURCES = { hiddenFiles: [], gitSettings: [], repositories: [] };

/** One command's output, on its way to the spool. */
export interface OutputFilter {
  push(data: Uint8Array): void;
  /** Passes on the rest, and gives what the job must be told. */
  end(): Promise<string[]>;
}

export type FilterMaker = (emit: (data: Uint8Array) => void) => OutputFilter;

/** The command must be given this `environment`. */
export type CommandFilter = FilterMaker & { environment: Record<string, string> };

/** Gives its argument itself if that has no hidden value. */
export type Mask = (bytes: Buffer) => Buffer;

/** `lacksHistory`: the values of old commits aren't all known yet. */
export type TextMask = Mask & { lacksHistory: boolean };

/** With this variable, git stops before it does anything, and prints the variable's text as an error. */
const GIT_REFUSED = { GIT_CONFIG_PARAMETERS: "'Farhand has not searched this history for hidden files yet'" };

const gitRefusal = (cause: string) =>
  `${cause}. Git could print their values, so it was turned off for this job. Other commands work. Try git again later.`;

interface Surroundings {
  view: View;
  lookAgain(hasEnded: boolean): Promise<View>;
  policy: Policy;
  /** The owner's folder that the job starts in, or that stands for it in the checkout that its clone was made from. */
  folder: string;
}

export class Masking {
  readonly #journal: Journal;
  readonly #values: HiddenValues;

  /** `folder` is the daemon's. */
  constructor(journal: Journal, folder: string) {
    this.#journal = journal;
    this.#values = new HiddenValues(join(folder, "hidden-history"));
  }

  get isSearching(): boolean {
    return this.#values.isSearching;
  }

  /** `exposed` masks the job's own secrets. Without `surroundings`, nothing else is masked. */
  async forCommand(
    scope: string,
    command: Command,
    exposed: ByteFilter | undefined,
    surroundings?: Surroundings,
  ): Promise<CommandFilter> {
    const takesInput = command.pty || command.takesInput;
    const intent = { line: command.line, takesInput };
    const { values = [], unsearched } = surroundings ? await this.#valuesAround(surroundings, intent) : {};
    const needsLook = surroundings !== undefined && gitIntentOf(intent, surroundings.folder).printsFetched;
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
      const hidden =
        surroundings &&
        new OutputMask({
          values,
          look: (hasEnded) => this.#lookAgain(surroundings, hasEnded, needsLook && !unsearched ? intent : undefined),
          needsLook,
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
          return [
            hidden?.hasMasked && MASKED_NOTE,
            hidden?.withheldFor &&
              `The rest of the output is withheld, because it couldn't be masked. ${hidden.withheldFor}`,
            unsearched && gitRefusal(unsearched),
          ].flatMap((note) => note || []);
        },
      };
    };
    return Object.assign(filter, { environment: unsearched ? GIT_REFUSED : {} });
  }

  /** For text that is whole, such as a file's. */
  async forText(scope: string, surroundings: Omit<Surroundings, "lookAgain">, intent: Intent = {}): Promise<TextMask> {
    const { values, unsearched } = await this.#valuesAround(surroundings, intent);
    const mask: Mask = (bytes) => {
      if (values.length === 0) return bytes;
      const shown = masked(bytes, searchFor(values));
      if (shown !== bytes) this.#shownTo(scope).record(MARK);
      return shown;
    };
    return Object.assign(mask, { lacksHistory: unsearched !== undefined });
  }

  /** Throws if the scope has been shown a mask, and `written` has more of them than what it replaces. */
  requireNoNewMask(scope: string, written: string, replaced: () => string = () => ""): void {
    const count = (text: string) => text.split(MARK.toString()).length - 1;
    if (count(written) === 0 || !this.#shownTo(scope).exists() || count(written) <= count(replaced())) return;
    throw new Problem(
      `${MARK} stands for a value that you can't see, and writing it would replace that value. Nothing was changed.`,
      "Edit only the text around it, or copy the file with a command. For the word itself, have a command join its parts.",
    );
  }

  /** The journal keeps this beside the files that the scope has seen, under a name that no file has. */
  #shownTo(scope: string) {
    return sightingOf(this.#journal, scope, MARK.toString());
  }

  /** With `intent`, the histories are searched again too. */
  async #lookAgain(surroundings: Surroundings, hasEnded: boolean, intent: Intent | undefined): Promise<ValueLists> {
    const view = await surroundings.lookAgain(hasEnded);
    if (!intent) return this.#values.inFiles(view.sources ?? NO_SOURCES);
    const { values, unsearched } = await this.#valuesAround({ ...surroundings, view }, intent);
    if (unsearched) throw new Problem(`${unsearched}.`);
    return values;
  }

  async #valuesAround({ view, policy, folder }: Omit<Surroundings, "lookAgain">, intent: Intent) {
    const sources = view.sources ?? NO_SOURCES;
    const inHistory = await this.#values.inHistory(sources, policy, folder, intent);
    return { ...inHistory, values: [...this.#values.inFiles(sources), ...inHistory.values] };
  }
}
