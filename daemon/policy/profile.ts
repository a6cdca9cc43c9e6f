import { join } from "node:path";
import * as z from "zod/mini";
import { Problem } from "../../common/problem.ts";
import { readTomlFile } from "../../common/toml-file.ts";
import { PACKAGE_ROOT } from "../processes/own-program.ts";

const BUILT_IN = ["read-only", "workspace", "full"];
const NAME = /^[a-z0-9][a-z0-9_-]{0,63}$/;
const MAX_ANCESTORS = 8;
const MAX_PATHS = 200;

/** What a job may touch. sandbox-profiles/workspace.toml explains each field. */
export interface Profile {
  name: string;
  confined: boolean;
  workspaces: "read" | "write";
  network: "none" | "proxy";
  read: string[];
  write: string[];
  hide: string[];
  protect: string[];
  environment: Record<string, string>;
  macos: { trustService: boolean; anyPort: boolean };
}

const PATHS_RULE = `must be a list of up to ${MAX_PATHS} paths below "/", "~/" or "$VARIABLE"`;
const paths = z.optional(
  z
    .array(z.string(PATHS_RULE).check(z.regex(/^(~?\/+[^/\0]|\$[A-Z_]+(\/|$))[^\0]*$/, PATHS_RULE)), PATHS_RULE)
    .check(z.maxLength(MAX_PATHS, PATHS_RULE)),
);
const VARIABLES_RULE = "must be a table of variable names and texts";
const fileSchema = z.object({
  extends: z.optional(z.string("must be the name of a profile")),
  confined: z.optional(z.boolean("must be true or false")),
  workspaces: z.optional(z.enum(["read", "write"], 'must be "read" or "write"')),
  network: z.optional(z.enum(["none", "proxy"], 'must be "none" or "proxy"')),
  macos_trust_service: z.optional(z.boolean("must be true or false")),
  macos_any_port: z.optional(z.boolean("must be true or false")),
  read: paths,
  write: paths,
  hide: paths,
  protect: paths,
  environment: z.optional(
    z.record(z.string().check(z.regex(/^[A-Za-z_]\w*$/)), z.string(VARIABLES_RULE), VARIABLES_RULE),
  ),
});

const builtIn = new Map<string, Profile>();

/**
 * The owner's own profiles are read on every call, so that an edit applies to the next job. They can't replace a
 * built-in one.
 */
export function loadProfile(name: string, home: string, descendants: string[] = []): Profile {
  const known = builtIn.get(name);
  if (known) return known;
  const folder = BUILT_IN.includes(name) ? join(PACKAGE_ROOT, "sandbox-profiles") : join(home, "profiles");
  const path = join(folder, `${name}.toml`);
  const table = NAME.test(name) ? readTomlFile(path) : undefined;
  if (!table) {
    throw new Problem(
      `This machine has no sandbox profile ${JSON.stringify(name.slice(0, 64))}.`,
      `The built-in ones are ${BUILT_IN.join(", ")}.`,
    );
  }
  if (descendants.length > MAX_ANCESTORS) {
    throw new Problem(`The profile "${descendants[0]}" extends itself, or too many others.`, `Correct ${path}.`);
  }
  const file = parse(table, path);
  // Extend "workspace" by default. Starting from nothing would silently drop every protection.
  const parent = file.extends ?? (name === "workspace" ? undefined : "workspace");
  const base = parent === undefined ? undefined : loadProfile(parent, home, [...descendants, name]);
  const list = (key: "read" | "write" | "hide" | "protect") => [...(base?.[key] ?? []), ...(file[key] ?? [])];
  const profile: Profile = {
    name,
    confined: file.confined ?? base?.confined ?? true,
    workspaces: file.workspaces ?? base?.workspaces ?? "read",
    network: file.network ?? base?.network ?? "none",
    read: list("read"),
    write: list("write"),
    hide: list("hide"),
    protect: list("protect"),
    environment: { ...base?.environment, ...file.environment },
    macos: {
      trustService: file.macos_trust_service ?? base?.macos.trustService ?? false,
      anyPort: file.macos_any_port ?? base?.macos.anyPort ?? false,
    },
  };
  if (BUILT_IN.includes(name)) builtIn.set(name, profile);
  return profile;
}

function parse(table: Record<string, unknown>, path: string): z.infer<typeof fileSchema> {
  const known = Object.keys(fileSchema.shape);
  const unknown = Object.keys(table).find((key) => !known.includes(key));
  if (unknown !== undefined) {
    throw new Problem(`${path} has an unknown setting "${unknown}".`, `The settings are ${known.join(", ")}.`);
  }
  const { data, error } = fileSchema.safeParse(table);
  if (data) return data;
  const [issue] = error.issues;
  throw new Problem(`In ${path}, "${String(issue?.path[0])}" ${issue?.message}.`, "Correct that setting.");
}

/**
 * Whether `asked` gives a job nothing that `granted` doesn't. Paths are compared as written, so two spellings of one
 * path give false.
 */
export function isWithin(asked: Profile, granted: Profile): boolean {
  if (!granted.confined) return true;
  const covers = (all: string[], some: string[]) => some.every((path) => all.includes(path));
  return (
    asked.confined &&
    (asked.workspaces === "read" || granted.workspaces === "write") &&
    (asked.network === "none" || granted.network === "proxy") &&
    (!asked.macos.trustService || granted.macos.trustService) &&
    (!asked.macos.anyPort || granted.macos.anyPort) &&
    covers([...granted.read, ...granted.write], asked.read) &&
    covers(granted.write, asked.write) &&
    covers(asked.hide, granted.hide) &&
    covers(asked.protect, granted.protect) &&
    Object.entries(asked.environment).every(([name, value]) => granted.environment[name] === value)
  );
}
