import { join } from "node:path";
import { farhandHome } from "../../common/home.ts";
import { nearestName } from "../../common/nearest-name.ts";
import { Problem } from "../../common/problem.ts";
import { readTomlFile } from "../../common/toml-file.ts";
import { DEFINITIONS, type Definition, type SettingName, type Values } from "./definitions.ts";
import { parseTables, TABLE_NAMES, type Tables } from "./tables.ts";

export interface Settings {
  home: string;
  values: Values;
  tables: Tables;
  /** Where each value that is set came from: a flag, a variable, the file's path, or "default". */
  origins: Partial<Record<SettingName, string>>;
}

export type Flags = Partial<Record<"http" | "grpc", string>>;

const NAMES = Object.keys(DEFINITIONS) as SettingName[];

/** Flags win over the environment, which wins over farhand.toml or the `other` file. An empty variable counts as unset. */
export function loadSettings(flags: Flags = {}, env: NodeJS.ProcessEnv = process.env, other?: string): Settings {
  const home = farhandHome(env);
  const file = other ?? join(home, "farhand.toml");
  const document = readTomlFile(file) ?? (other ? undefined : {});
  if (!document) throw new Problem(`There is no file ${file}.`);
  const saved = flatten(Object.fromEntries(Object.entries(document).filter(([key]) => !TABLE_NAMES.includes(key))));
  rejectUnknownKeys([...saved.keys()], file);
  rejectMistypedVariables(env);

  const given: Partial<Record<SettingName, string>> = flags;
  const values: Record<string, unknown> = {};
  const origins: Settings["origins"] = {};
  for (const name of NAMES) {
    const definition: Definition<unknown> = DEFINITIONS[name];
    const candidates = [
      { origin: `--${name}`, raw: given[name] },
      { origin: definition.env, raw: env[definition.env] || undefined },
      { origin: file, raw: saved.get(name) },
      { origin: "default", raw: definition.default },
    ];
    const chosen = candidates.find(({ raw }) => raw !== undefined);
    if (!chosen) continue;
    values[name] = parseSetting(definition, chosen.raw, chosen.origin === file ? `${name} in ${file}` : chosen.origin);
    origins[name] = chosen.origin;
  }
  return { home, values: values as Values, tables: parseTables(document, file), origins };
}

/** Where the owner changes a setting: the flag, variable or file entry that sets it. If none does, its variable. */
export function placeOf({ origins }: Pick<Settings, "origins">, name: SettingName): string {
  const { env } = DEFINITIONS[name];
  const origin = origins[name] ?? env;
  if (origin === env || origin === "default") return env;
  return origin.startsWith("--") ? origin : `${name} in ${origin}`;
}

export function parseSetting<Value>(
  { schema, expects, secret }: Definition<Value>,
  raw: unknown,
  where: string,
): Value {
  const parsed = schema.safeParse(raw);
  if (parsed.success) return parsed.data;
  throw new Problem(
    `${where} ${secret ? "is not valid" : `can't be ${JSON.stringify(raw)}`}.`,
    `It must be ${expects}.`,
  );
}

function flatten(table: object, prefix = ""): Map<string, unknown> {
  return new Map(
    Object.entries(table).flatMap(([key, value]): [string, unknown][] => {
      const isTable = typeof value === "object" && !Array.isArray(value) && !(value instanceof Date);
      return isTable ? [...flatten(value, `${prefix}${key}.`)] : [[prefix + key, value]];
    }),
  );
}

function rejectUnknownKeys(keys: string[], file: string): void {
  const unknown = keys.find((key) => !Object.hasOwn(DEFINITIONS, key));
  if (unknown === undefined) return;
  const meant = nearestName(unknown, NAMES);
  throw new Problem(
    `${file} has no setting "${unknown}".`,
    meant ? `Did you mean "${meant}"?` : `The settings are: ${NAMES.join(", ")}.`,
  );
}

/** Other programs may use the prefix too, so only a near miss counts as a mistake. */
function rejectMistypedVariables(env: NodeJS.ProcessEnv): void {
  const known = ["FARHAND_HOME", ...NAMES.map((name) => DEFINITIONS[name].env)];
  for (const variable of Object.keys(env)) {
    const meant = variable.startsWith("FARHAND_") && !known.includes(variable) && nearestName(variable, known);
    if (meant) throw new Problem(`${variable} is not a setting.`, `Did you mean ${meant}?`);
  }
}
