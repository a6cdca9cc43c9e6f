import { homedir } from "node:os";
import { dirname, isAbsolute, resolve } from "node:path";
import * as z from "zod/mini";
import { nearestName } from "../../common/nearest-name.ts";
import { Problem } from "../../common/problem.ts";
import { readTomlFile } from "../../common/toml-file.ts";

export const APPROVERS = ["machine", "brain"] as const;
export const DEFAULT_MAX_JOBS = 16;
export const DEFAULT_TIMEOUT_SECONDS = 24 * 60 * 60;
const MOST_JOBS = 256;
const MOST_WORKSPACES = 100;
/** Node's timers reach 24 days. */
const LONGEST_TIMEOUT_SECONDS = 21 * 24 * 60 * 60;

export interface Policy {
  /** Absolute paths. The first is the default. */
  workspaces: string[];
  approvals: (typeof APPROVERS)[number];
  maxJobs: number;
  timeoutSeconds: number;
}

function wholeNumber(most: number) {
  const rule = `must be a whole number from 1 to ${most}`;
  return z.int(rule).check(z.gte(1, rule), z.lte(most, rule));
}

const workspace = z.string("must hold paths in quotes").check(
  z.refine((path) => isAbsolute(expandHome(path)), 'must hold absolute paths, or ones that start with "~/"'),
  z.refine((path) => !isRoot(resolve(expandHome(path))), "can't hold the root folder"),
);

const fileSchema = z.object({
  workspaces: z
    .array(workspace, 'must be a list of folders, such as ["~/code"]')
    .check(z.maxLength(MOST_WORKSPACES, `can hold at most ${MOST_WORKSPACES} folders`)),
  approvals: z.optional(z.enum(APPROVERS, 'must be "machine" or "brain"')),
  max_jobs: z.optional(wholeNumber(MOST_JOBS)),
  timeout_seconds: z.optional(wholeNumber(LONGEST_TIMEOUT_SECONDS)),
});

export const isRoot = (path: string) => dirname(path) === path;

export function expandHome(path: string): string {
  return /^~($|[/\\])/.test(path) ? homedir() + path.slice(1) : path;
}

/** The policy in the file, or nothing if there is no such file. */
export function readPolicy(path: string): Policy | undefined {
  const table = readTomlFile(path);
  return table && parsePolicy(table, path);
}

export function parsePolicy(table: Record<string, unknown>, path: string): Policy {
  const known = Object.keys(fileSchema.shape);
  const unknown = Object.keys(table).find((key) => !known.includes(key));
  if (unknown !== undefined) {
    const meant = nearestName(unknown, known);
    const remedy = meant ? `Did you mean "${meant}"?` : `The settings are ${known.join(", ")}.`;
    throw new Problem(`${path} has an unknown setting "${unknown}".`, remedy);
  }
  const { data, error } = fileSchema.safeParse(table);
  if (!data) {
    const [issue] = error.issues;
    throw new Problem(`In ${path}, "${String(issue?.path[0])}" ${issue?.message}.`, "Correct that setting.");
  }
  return {
    workspaces: data.workspaces.map((folder) => resolve(expandHome(folder))),
    approvals: data.approvals ?? "machine",
    maxJobs: data.max_jobs ?? DEFAULT_MAX_JOBS,
    timeoutSeconds: data.timeout_seconds ?? DEFAULT_TIMEOUT_SECONDS,
  };
}
