/** A short password may be a common word, so it is masked only in the forms in which programs print a password. */
import type { ShortPassword } from "../policy/credential-values.ts";

/** Many projects use these while developing, and have them in their code and examples too. */
const WELL_KNOWN = /^(pass(word)?|postgres|mysql|secret|root|admin|test|dev|guest|user|example|changeme|1234\d?)$/i;
const NAMES = ["password", "Password", "PASSWORD"];
/** As in the environment, INI, YAML, JSON, source code and arguments. */
const SEPARATORS = ["=", " = ", ":", ": ", '":', '": ', "': ", " "];
/** A value without quotes must be followed by one of these, or it would match the start of a longer word. */
const ENDS = ["\n", " ", ",", ";", "&", '"'];

export function spellingsOfShort({ key, value }: ShortPassword): string[] {
  if (WELL_KNOWN.test(value)) return [];
  const names = new Set([...(key ? [key, key.toLowerCase()] : []), ...NAMES]);
  const forms = [`"${value}"`, `'${value}'`, ...ENDS.map((end) => value + end)];
  const values = SEPARATORS.flatMap((separator) => forms.map((form) => separator + form));
  return [`:${value}@`, ...[...names].flatMap((name) => values.map((rest) => name + rest))];
}

/** `git config` prints a value after its name and a space, or on a line by itself. */
export function spellingsOfSetting(password: ShortPassword): string[] {
  const { key, value } = password;
  return [...spellingsOfShort(password), ...(key ? [`${key} ${value}`, `\n${value}\n`] : [])];
}
