import { type Git, orNothing } from "./git.ts";

/** The key has its section and its last part in lower case, as git prints it. */
export type Setting = [key: string, value: string];

/** `args` say which, as for `git config`. */
export async function readSettings(git: Git, ...args: string[]): Promise<Setting[]> {
  const entries = (await orNothing(git(["config", "--null", "--includes", ...args]))).toString().split("\0");
  return entries.filter(Boolean).map((entry) => {
    const end = entry.indexOf("\n");
    return end < 0 ? [entry, "true"] : [entry.slice(0, end), entry.slice(end + 1)];
  });
}

export const settingIn = (settings: Setting[], wanted: string) => settings.findLast(([key]) => key === wanted)?.[1];

export function configText(settings: Setting[]): string {
  const quote = (text: string) => `"${text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;
  const sections = settings.map(([key, value]) => {
    const parts = key.split(".");
    const [section, name] = [parts.shift(), parts.pop()];
    return `[${section}${parts.length > 0 ? ` ${quote(parts.join("."))}` : ""}]\n\t${name} = ${quote(value)}\n`;
  });
  return sections.join("");
}
