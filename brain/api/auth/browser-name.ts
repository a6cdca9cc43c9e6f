/** Most browsers also claim to be the ones after them in these lists. */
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

/** Such as "Safari on iPhone". Nothing of the header's own text is kept. */
export function browserName(userAgent = ""): string {
  const first = (names: Record<string, RegExp>) => Object.keys(names).find((name) => names[name]?.test(userAgent));
  const system = first(SYSTEMS);
  return `${first(BROWSERS) ?? "A browser"}${system ? ` on ${system}` : ""}`;
}
