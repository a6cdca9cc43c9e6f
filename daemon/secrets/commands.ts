/** What `farhand-daemon secret` does. Rules go in the policy and values in a store. */
import { readFileSync, statSync } from "node:fs";
import { printListing } from "../../common/command-line.ts";
import { nearestName } from "../../common/nearest-name.ts";
import { messageOf, Problem } from "../../common/problem.ts";
import { readSecret } from "../../common/read-secret.ts";
import { decodeSavedText } from "../../common/toml-file.ts";
import { makeStateFolder, type StatePaths, statePaths } from "../jobs/state-folder.ts";
import { formatHostRule } from "../policy/host-rule.ts";
import { type Policy, readPolicy, type SecretRule } from "../policy/policy.ts";
import { draftPolicy } from "../policy/policy-text.ts";
import { parseDotenv } from "./dotenv.ts";
import { describeLimits, type RuleOptions, ruleFrom, warningsAbout } from "./rule-options.ts";
import { checkSecretName, checkSecretValue } from "./rules.ts";
import { withStore } from "./store.ts";

const MAX_DOTENV_BYTES = 1024 * 1024;

type Rules = Policy["secrets"];

const rulesIn = (paths: StatePaths): Rules => readPolicy(paths.policy)?.secrets ?? Object.create(null);

export async function setSecret(name: string, options: RuleOptions): Promise<void> {
  const paths = statePaths();
  const rules = plan(paths, [name], options);
  const value = (await readSecret(`Value of ${name} (hidden): `)).replace(/^\ufeff|\r?\n$/g, "");
  await save(paths, rules, new Map([[name, value]]));
}

export async function importSecrets(file: string, names: string[], options: RuleOptions): Promise<void> {
  const paths = statePaths();
  const variables = parseDotenv(readDotenv(file), file);
  const missing = names.find((name) => !variables.has(name));
  if (missing !== undefined) {
    throw new Problem(`${file} has no variable ${missing}.`, `It has: ${[...variables.keys()].join(", ") || "none"}.`);
  }
  const chosen = names.length > 0 ? names : [...variables].filter(isFit).map(([name]) => name);
  if (chosen.length === 0) throw new Problem(`${file} has nothing to import.`, "Write its lines as NAME=value.");
  await save(paths, plan(paths, chosen, options), variables);
  console.log(`${file} is unchanged, and still holds the values.`);
}

export function listSecrets({ json }: { json?: boolean }): void {
  const rules = Object.entries(rulesIn(statePaths()));
  const items = rules.map(([name, rule]) => ({ name, ...rule, hosts: rule.hosts.map(formatHostRule) }));
  printListing(items, {
    json,
    empty: "No secrets. Store one with `farhand-daemon secret set NAME --host HOST`.",
    columns: {
      NAME: ({ name }) => name,
      STORE: ({ store }) => store,
      HOSTS: ({ hosts }) => hosts.join(", "),
      LIMITS: describeLimits,
    },
  });
}

const FOR_OUTSIDERS = {
  allow: { outsiders: true, words: "may use" },
  ask: { outsiders: "ask", words: "needs your approval for each job that uses" },
  never: { outsiders: false, words: "can't use" },
} as const;

/** Changes only the rule, so it needs neither the value nor the store. */
export function setOutsiders(name: string, choice: keyof typeof FOR_OUTSIDERS): void {
  const paths = statePaths();
  const { outsiders, words } = FOR_OUTSIDERS[choice];
  const rule = { ...ruleOf(paths, name), outsiders };
  draftPolicy(paths.policy, { setSecrets: { [name]: rule } }).save();
  const stillAsks = outsiders === true && (rule.approval || rule.exposed) ? " Each job still needs approval." : "";
  console.log(`A task that rests on an outsider's word ${words} ${name}.${stillAsks}`);
}

function ruleOf(paths: StatePaths, name: string): SecretRule {
  const rules = rulesIn(paths);
  const rule = rules[name];
  if (!rule) {
    const meant = nearestName(name, Object.keys(rules));
    const remedy = meant ? `Did you mean ${meant}?` : "See them all with `farhand-daemon secret list`.";
    throw new Problem(`There is no secret named ${name}.`, remedy);
  }
  return rule;
}

export async function removeSecret(name: string): Promise<void> {
  const paths = statePaths();
  const rule = ruleOf(paths, name);
  const draft = draftPolicy(paths.policy, { removeSecrets: [name] });
  // Delete the value first. If the store fails, the rule still says where the value is, and the command can be
  // repeated.
  await withStore(paths, rule.store, (store) => store.delete(name));
  draft.save();
  console.log(`Removed ${name}.`);
}

/** Finds every mistake that it can before a value is asked for or anything is written. */
function plan(paths: StatePaths, names: string[], options: RuleOptions): Rules {
  const known = rulesIn(paths);
  for (const name of names) {
    checkSecretName(name);
    const twin = [...Object.keys(known), ...names].find(
      (other) => other !== name && other.toUpperCase() === name.toUpperCase(),
    );
    if (twin) throw new Problem(`${name} and ${twin} would be one secret on some systems.`, "Choose another name.");
  }
  const rules = Object.fromEntries(names.map((name) => [name, ruleFrom(name, options, known[name])]));
  draftPolicy(paths.policy, { setSecrets: rules });
  return rules;
}

async function save(paths: StatePaths, rules: Rules, values: Map<string, string>): Promise<void> {
  const secrets = Object.entries(rules).map(([name, rule]) => ({ name, rule, value: values.get(name) ?? "" }));
  for (const { name, value } of secrets) checkSecretValue(name, value);
  makeStateFolder(paths);
  for (const { name, rule, value } of secrets) {
    const before = rulesIn(paths)[name];
    await withStore(paths, rule.store, (store) => store.set(name, value));
    draftPolicy(paths.policy, { setSecrets: { [name]: rule } }).save();
    console.log(confirmation(name, rule));
    for (const warning of warningsAbout(name, rule)) console.error(`Warning: ${warning}`);
    if (!before || before.store === rule.store) continue;
    await withStore(paths, before.store, (store) => store.delete(name)).catch((error) =>
      console.error(`Warning: the old value of ${name} is still in the ${before.store} store. ${messageOf(error)}`),
    );
  }
}

function confirmation(name: string, rule: SecretRule): string {
  const place = rule.store === "file" ? "a file that only you can read" : "the keychain";
  const hosts = rule.hosts.length > 0 ? `, for ${rule.hosts.map(formatHostRule).join(", ")}` : "";
  const limits = describeLimits(rule);
  return `Stored ${name} in ${place}${hosts}${limits && ` (${limits})`}.`;
}

function readDotenv(file: string): string {
  try {
    if (statSync(file).size > MAX_DOTENV_BYTES) throw new Error(`it is over ${MAX_DOTENV_BYTES} bytes`);
    return decodeSavedText(readFileSync(file));
  } catch (error) {
    throw new Problem(`Can't read ${file}: ${messageOf(error)}.`, "Name a .env file, saved as UTF-8 or UTF-16.");
  }
}

/** Whether a variable can be a secret. If not, it prints why. A whole .env file usually holds a few that can't. */
function isFit([name, value]: [string, string]): boolean {
  try {
    checkSecretName(name);
    checkSecretValue(name, value);
    return true;
  } catch (error) {
    console.error(`Skipped ${name}. ${messageOf(error).split("\n")[0]}`);
    return false;
  }
}
