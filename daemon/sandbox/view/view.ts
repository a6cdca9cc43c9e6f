/** A view is what a job sees of the machine's files. It restricts both commands and file jobs. */

import { dirname } from "node:path";
import type { Link } from "../../policy/trace.ts";
import type { CredentialSources } from "../../secrets/hidden-values.ts";

export type Access = "write" | "read" | "hidden";
export type Why =
  | "workspace"
  | "spared"
  | "checkout"
  | "no-checkpoint"
  | "frozen"
  | "elsewhere"
  | "profile"
  | "system"
  | "secret"
  | "private"
  | "unlisted"
  | "too-large"
  | "partial"
  | "crowded"
  | "crowded-read"
  | "state"
  | "code"
  | "autorun"
  | "runs-outside";

/**
 * Applies to a real path and everything beneath it, unless a deeper rule does. A path with no rule doesn't exist for
 * the job.
 */
export interface Rule {
  path: string;
  access: Access;
  why: Why;
  isFolder: boolean;
  /** Only for a clone or a copy that is shown in the place of the owner's own: where it is on the disk. */
  source?: string;
  /**
   * Set only for a folder that is hidden for its size. Listing it fails, because a program would believe an empty
   * listing. It can be entered only if the job starts in it, or is granted something in it.
   */
  canEnter?: boolean;
  /** Only for a hidden file: all that git looks at to decide that it hasn't changed. */
  looks?: { size: number; modified: number; executable: boolean };
}

/** A protected path that is missing or is a link, so that no rule can cover it. */
export interface Guard {
  path: string;
  /** Only for a link. */
  target?: string;
  /** The nearest folder above it that exists. */
  folder: string;
  /**
   * Set if an empty folder or file at the path is harmless. One should then be created, so that a mount can cover it.
   */
  standIn?: "folder" | "file" | undefined;
  why: Why;
}

export interface View {
  /** By path, each after the rules that enclose it. */
  rules: Map<string, Rule>;
  /** The links by which granted paths are reached, such as /bin. */
  links: Link[];
  guards: Guard[];
  /** Where the values are that must be masked in the job's output. */
  sources?: CredentialSources;
  /** Set only if the job can write in the workspaces, and isn't the folder program. */
  autorun?: {
    /** The stamps of the autorun files before the job. */
    stamps: Map<string, string>;
    /** The real paths that git's settings or a link name, but that don't exist yet. */
    missing: string[];
  };
}

/** A folder of Farhand's own, and where a job finds it. */
export interface Place {
  source: string;
  path: string;
  access: "write" | "read";
  /** The job may connect to the sockets in it. */
  connects?: boolean;
}

/** From the parent up to the root. */
export function ancestorsOf(path: string): string[] {
  const parent = dirname(path);
  return parent === path ? [] : [parent, ...ancestorsOf(parent)];
}

export function ruleAt<Entry>(rules: Map<string, Entry>, path: string): Entry | undefined {
  const parent = dirname(path);
  return rules.get(path) ?? (parent === path ? undefined : ruleAt(rules, parent));
}

/** Writable folders that must keep their names, or a restricted path beneath them could be moved out of its rule. */
export function pinnedFolders({ rules, guards }: View): string[] {
  const nearest = [...[...rules.keys()].map((path) => dirname(path)), ...guards.map(({ folder }) => folder)];
  const folders = new Set(nearest);
  // The loop also visits what it adds, and so climbs to the root.
  for (const folder of folders) folders.add(dirname(folder));
  return [...folders].filter((folder) => !rules.has(folder) && ruleAt(rules, folder)?.access === "write").sort();
}

const EXPLANATIONS: Record<Why, string> = {
  workspace: "is in a workspace that the sandbox profile makes read-only",
  spared: "is outside the task's own folder, so the task can't change it",
  checkout: "is in another checkout, which a task in the folder around it can only read",
  "no-checkpoint": "is read-only, because it was too large for the task's checkpoint or couldn't be read",
  frozen:
    "lies directly in a folder where a protected file is missing or is a link, so commands can't add, remove or rename entries there",
  elsewhere: "is outside the task's own folder",
  profile: "is put off limits by the sandbox profile",
  system: "belongs to the system or a toolchain, which jobs can't change",
  secret: "is hidden by the machine's policy, so jobs can neither read nor overwrite it",
  private: "holds the owner's settings or credentials, so jobs can neither read nor overwrite it",
  unlisted: "is hidden, because it couldn't be searched for hidden files",
  "too-large": "is hidden, because it is too large to be searched for hidden files",
  partial: "is read-only, because part of its checkout is missing from this job, and git takes those files for deleted",
  crowded: "is hidden, because the workspaces hold more repositories and hidden files than one sandbox can cover",
  "crowded-read":
    "is read-only, because the workspaces hold more repositories and hidden files than one sandbox can cover",
  state: "is Farhand's own state, which no job may touch",
  code: "is part of Farhand itself, which no job may change",
  autorun: "is protected, because the owner's tools run or obey it by themselves, outside the sandbox",
  "runs-outside": "is protected, because what it holds would later run outside the sandbox",
};

export const explain = (path: string, why: Why) => `${path} ${EXPLANATIONS[why]}`;
