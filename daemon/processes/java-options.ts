/** Formats system properties for JAVA_TOOL_OPTIONS, which supports both kinds of quotes but no backslash escapes. */
export function javaOptions(properties: Record<string, string>): string {
  const quote = (value: string) => value.replace(/"|[^"]*[\s'][^"]*/g, (part) => (part === '"' ? `'"'` : `"${part}"`));
  return Object.entries(properties)
    .map(([name, value]) => `-D${name}=${quote(value)}`)
    .join(" ");
}
