/** System properties as JAVA_TOOL_OPTIONS takes them. It knows both kinds of quotes, and no backslash. */
export function javaOptions(properties: Record<string, string>): string {
  const quote = (value: string) => value.replace(/"|[^"]*[\s'][^"]*/g, (part) => (part === '"' ? `'"'` : `"${part}"`));
  return Object.entries(properties)
    .map(([name, value]) => `-D${name}=${quote(value)}`)
    .join(" ");
}
