/** The text that comes before a diff: commits, files, ignored products and reminders. Every line of a list is indented. */
import { counted } from "../../common/amounts.ts";
import { asText, type Name } from "./file-names.ts";
import { lines, orNothing } from "./git.ts";
import { isSubmodule, type Trees } from "./trees.ts";
import type { Work } from "./work.ts";

const MAX_COMMITS_LISTED = 200;
const MAX_UPSTREAM_LISTED = 20;
const MAX_PRODUCTS_LISTED = 200;
const MAX_REWORKED_LISTED = 200;
export const LOCKFILE =
  /(^|\/)(package-lock\.json|npm-shrinkwrap\.json|pnpm-lock\.yaml|bun\.lockb?|go\.sum|gradle\.lockfile|packages\.lock\.json|[\w.-]+\.lock)$/;

export class Overview {
  readonly #commits: string[] = [];
  readonly #files: string[] = [];
  readonly #reminders: string[] = [];

  get reminders(): string[] {
    return this.#reminders;
  }

  /** `base` is the tree that the files are compared with, and `changed` are those that differ. */
  async add(
    trees: Trees,
    { inner, start, fork, head, files, rewrites, unresolved }: Work,
    base: string,
    changed: Name[],
    ownersWorkIsCommitted: boolean,
  ) {
    const { git } = trees;
    const prefix = inner === "." ? "" : `${inner.slice(2)}/`;
    const log = [
      "rev-list",
      "--reverse",
      `--max-count=${MAX_COMMITS_LISTED}`,
      "--format=%h %w(0,0,4)%B",
      head,
      `^${fork}`,
    ];
    const commits = head
      ? (await lines(orNothing(git(log)))).filter((entry) => !/^(commit [\da-f]{40,}|\s*)$/.test(entry))
      : [];
    if (prefix && commits.length > 0) this.#commits.push(`In ${prefix}`);
    this.#commits.push(...commits);

    const stat = await lines(
      git([
        "diff-tree",
        "-r",
        "-M",
        "--ignore-submodules",
        "--stat=1000,900",
        "--stat-graph-width=20",
        "--summary",
        base,
        files,
      ]),
    );
    this.#files.push(...(prefix && stat.length > 0 ? [`In ${prefix}`] : []), ...stat.map((entry) => entry.trimStart()));

    const lockfiles = changed.map(asText).filter((path) => LOCKFILE.test(path));
    if (lockfiles.length > 0)
      this.#reminders.push(
        `${lockfiles.map((path) => prefix + path).join(", ")} changed. Install the project's dependencies again once you have taken this.`,
      );
    const upstream =
      fork === start || fork === head ? [] : await lines(orNothing(git(["rev-list", "--oneline", fork, `^${start}`])));
    if (upstream.length > 0) {
      const title = `It builds on ${counted(upstream.length, "commit")} that your branch didn't have. Accept brings any that you still lack.`;
      this.#reminders.push([title, ...upstream.slice(0, MAX_UPSTREAM_LISTED)].join("\n  "));
    }
    if (rewrites)
      this.#reminders.push(
        "It amends or drops commits of yours. Accept leaves your history alone: the files arrive uncommitted, and its commits go on a branch.",
      );
    const pins = head && head !== fork ? (await trees.changes(fork, head).catch(() => [])).filter(isSubmodule) : [];
    for (const { name, object } of pins)
      this.#reminders.push(
        `It sets the submodule ${prefix}${asText(name)} to ${object.slice(0, 12)}. If yours is elsewhere after accept, run \`git submodule update --init\`.`,
      );
    if (unresolved.length > 0)
      this.#reminders.push(`It has left conflicts in ${unresolved.map((name) => prefix + asText(name)).join(", ")}.`);
    if (ownersWorkIsCommitted && commits.length > 0)
      this.#reminders.push("Its commits may hold your own uncommitted changes, because it was asked to commit them.");
  }

  /**
   * Lists the files where a task altered an earlier task's work. The diff can't show that: it is against the owner's
   * files.
   */
  addReworked(names: Name[]): void {
    if (names.length === 0) return;
    const title =
      "It alters or takes back what earlier tasks did to these files. Accept does that even if you have accepted those tasks:";
    const more = names.length > MAX_REWORKED_LISTED ? [`and ${names.length - MAX_REWORKED_LISTED} more`] : [];
    const named = names.slice(0, MAX_REWORKED_LISTED).map((name) => asText(name).replaceAll("\n", "\\n"));
    this.#reminders.push([title, ...named, ...more].join("\n  "));
  }

  text(products: Name[]): string {
    const named = products.slice(0, MAX_PRODUCTS_LISTED).map((name) => asText(name).replaceAll("\n", "\\n"));
    const more = products.length > named.length ? [`and ${products.length - named.length} more`] : [];
    const list = (title: string, entries: string[]) => (entries.length > 0 ? [[title, ...entries].join("\n  ")] : []);
    const sections = [
      ...list("Commits:", this.#commits),
      ...list("Files:", this.#files),
      ...list("Ignored files that it made:", [...named, ...more]),
      ...this.#reminders,
    ];
    return sections.map((section) => `${section}\n\n`).join("");
  }
}
