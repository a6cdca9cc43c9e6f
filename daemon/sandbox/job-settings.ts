import { createHash } from "node:crypto";
import { existsSync, mkdirSync, writeFileSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { hiddenTest } from "../policy/hidden-names.ts";
import { contains } from "../policy/real-path.ts";
import { configText, type Setting } from "./git-config-text.ts";
import { type OwnerSettings, readOwnerSettings, settingsStamp } from "./owner-settings.ts";
import type { Place } from "./view/view.ts";

const FRESH_MS = 30_000;
const MAX_REMEMBERED = 64;

const GIT_IN_A_SANDBOX: OwnerSettings["git"] = [
  ["include.path", "/etc/gitconfig"],
  // Git then compares only size and time, so a hidden file's stand-in looks unchanged.
  ["core.checkStat", "minimal"],
  ["core.trustCtime", "false"],
  // A repository's own settings are read-only, so branches must work without being recorded there.
  ["branch.autoSetupMerge", "false"],
  ["push.default", "current"],
  // Automatic maintenance would be left running in the background, and then be stopped.
  ["maintenance.auto", "false"],
];

interface Settings {
  /** Takes the hidden files that the job has around it. */
  variablesFor(hiddenFiles: string[]): Record<string, string>;
  /** The owner's own files that those settings name. */
  readable: string[];
}

/** Writes the files that stand in for the owner's own settings, and gives the variables that point tools at them. */
export class JobSettings {
  readonly place: Place;
  readonly #known = new Map<string, { until: number; settings: Promise<Settings> }>();

  readonly #read: typeof readOwnerSettings;

  constructor(place: Place, read = readOwnerSettings) {
    this.place = place;
    this.#read = read;
    mkdirSync(place.source, { recursive: true });
  }

  for(cwd: string, hidden: string[]): Promise<Settings> {
    const key = JSON.stringify([cwd, hidden, settingsStamp()]);
    const known = this.#known.get(key);
    if (known && performance.now() < known.until) return known.settings;
    if (this.#known.size >= MAX_REMEMBERED) this.#known.clear();
    const settings = this.#read(cwd).then((owners) => ({
      variablesFor: (hiddenFiles: string[]) => this.#write(owners, hidden, namesNear(cwd, hiddenFiles)),
      readable: owners.hooks,
    }));
    settings.catch(() => this.#known.delete(key));
    this.#known.set(key, { until: performance.now() + FRESH_MS, settings });
    return settings;
  }

  #write({ git, ignored, attributes }: OwnerSettings, hidden: string[], hiddenNames: string[]): Record<string, string> {
    // Ignore hidden files, or `git add -A` would fail on one that the repository doesn't ignore.
    const excludes = this.#file("gitignore", [...hidden, ...hiddenNames, ignored].join("\n"));
    const settings: Setting[] = [
      ...GIT_IN_A_SANDBOX,
      ...git,
      ["core.excludesFile", excludes],
      ["core.attributesFile", this.#file("gitattributes", [attributes, ...hidden.flatMap(withoutDiff)].join("\n"))],
    ];
    return {
      GIT_CONFIG_SYSTEM: this.#file("gitconfig", configText(settings)),
      // The update check of `gh` would ask the owner to allow a host that the work doesn't need.
      GH_NO_UPDATE_NOTIFIER: "1",
    };
  }

  /** Named after its content, so that no running job's file ever changes. */
  #file(kind: string, content: string): string {
    const name = `${kind}-${createHash("sha256").update(content).digest("hex").slice(0, 16)}`;
    if (!existsSync(join(this.place.source, name))) writeFileSync(join(this.place.source, name), content);
    return join(this.place.path, name);
  }
}

const isSettingsFile = hiddenTest([]);

/** The names of the settings files, in and above `cwd`, that are hidden because of their content. */
function namesNear(cwd: string, hiddenFiles: string[]): string[] {
  const near = hiddenFiles.filter((path) => contains(cwd, path) || contains(dirname(path), cwd));
  return [...new Set(near.map((path) => basename(path)))].filter((name) => isSettingsFile(name, false, () => true));
}

/** The lines of a gitattributes file that keep what a pattern hides out of diffs. */
function withoutDiff(pattern: string): string[] {
  const glob = pattern.replace(/^!|\/$/g, "");
  const inside = `${glob.includes("/") ? "" : "**/"}${glob}/**`;
  return [glob, inside].map((each) => `${JSON.stringify(each)} ${pattern.startsWith("!") ? "!" : "-"}diff`);
}
