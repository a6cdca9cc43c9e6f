/** The key has its section and its last part in lower case, as git prints it. */
export type Setting = [key: string, value: string];

/** The text of a git config file with these settings. */
export function configText(settings: Setting[]): string {
  const quote = (text: string) => `"${text.replace(/["\\]/g, "\\$&").replaceAll("\n", "\\n")}"`;
  const sections = settings.map(([key, value]) => {
    const parts = key.split(".");
    const [section, name] = [parts.shift(), parts.pop()];
    return `[${section}${parts.length > 0 ? ` ${quote(parts.join("."))}` : ""}]\n\t${name} = ${quote(value)}\n`;
  });
  return sections.join("");
}
