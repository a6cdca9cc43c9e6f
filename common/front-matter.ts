/**
 * The fields between a Markdown file's first two `---`. They look like YAML, but many real skills and agents have a colon in
 * an unquoted description, which a YAML parser refuses.
 */
const HEADER = /^---[ \t]*\n([\s\S]*?)(?:\n---.*\n?|$)/;

/**
 * A field's value as one line, including the indented lines and list items that continue it. Empty if it is missing.
 */
export function frontMatterField(text: string, name: string): string {
  const field = new RegExp(`^${name}:[ \\t]*(?:[|>][+-]?)?(.*(?:\\n+[ \\t-].*)*)`, "m");
  const value = field.exec(HEADER.exec(text)?.[1] ?? "")?.[1] ?? "";
  return value.replace(/\s+/g, " ").replace(/^ ?["']?|["']? ?$/g, "");
}

export const withoutFrontMatter = (text: string) => text.replace(HEADER, "").trim();
