/** Order matters: a browser's User-Agent usually also matches the entries after its own. */
const BROWSERS = {
  Edge: /Edg\w*\//,
  Opera: /OPR\//,
  "Samsung Internet": /SamsungBrowser/,
  Firefox: /Firefox|FxiOS/,
  Chrome: /Chrome|CriOS/,
  Safari: /AppleWebKit/,
};
const SYSTEMS = {
  iPhone: /iPhone/,
  iPad: /iPad/,
  Android: /Android/,
  Windows: /Windows/,
  macOS: /Macintosh/,
  ChromeOS: /CrOS/,
  Linux: /Linux/,
};

/** A name such as "Safari on iPhone". It never includes text from the header itself. */
export function browserName(userAgent = ""): string {
  const first = (names: Record<string, RegExp>) => Object.keys(names).find((name) => names[name]?.test(userAgent));
  const system = first(SYSTEMS);
  return `${first(BROWSERS) ?? "A browser"}${system ? ` on ${system}` : ""}`;
}
