/** Decodes a web page by its byte order mark, or else its Content-Type, or else what its own markup declares. */

const BYTE_ORDER_MARKS = { "\xef\xbb\xbf": "utf-8", "\xff\xfe": "utf-16le", "\xfe\xff": "utf-16be" };
const IN_HEADER = /charset=["']?([\w-]+)/i;
const IN_MARKUP = /(?:<meta\s[^<>]*?charset|^<\?xml\s[^<>]*?encoding)\s*=\s*["']?([\w-]+)/i;
const MAX_HEAD_BYTES = 8000;

export function decodePage(body: Buffer, contentType: string): string {
  const head = body.toString("latin1", 0, MAX_HEAD_BYTES);
  const marked = Object.entries(BYTE_ORDER_MARKS).find(([mark]) => head.startsWith(mark))?.[1];
  const declared = /html|xml|^\s*$/i.test(contentType) ? IN_MARKUP.exec(head)?.[1] : undefined;
  // Markup that could be read as ASCII isn't UTF-16, whatever it says.
  const encoding = marked ?? IN_HEADER.exec(contentType)?.[1] ?? declared?.replace(/^utf-16.*/i, "utf-8");
  try {
    if (encoding) return decode(body, encoding);
  } catch {
    // No such encoding.
  }
  const text = body.toString();
  const isLegacy = text.includes("\ufffd") && !/[\x80-\ufffc]/.test(text);
  return isLegacy ? decode(body, "windows-1252") : text;
}

/** Without `stream`, some versions of Node take windows-1252 for Latin-1, and lose its quotes, dashes and euro sign. */
const decode = (body: Buffer, encoding: string) => new TextDecoder(encoding).decode(body, { stream: true });
