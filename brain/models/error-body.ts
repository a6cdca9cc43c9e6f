/** Finds what a provider said in an error body, whichever way the provider or a gateway in front of it has wrapped it. */

const MAX_DEPTH = 8;
const MESSAGE_KEYS = ["message", "Message", "msg", "detail"];
const WRAPPER_KEYS = ["error", "errors", "response", "metadata", "raw", "details", "innererror"];
const LABEL_KEYS = ["code", "type", "status", "reason", "__type"];

export interface ErrorBody {
  /** Every message, the outermost first. */
  message: string;
  /** Every type and code, the outermost first. */
  labels: string[];
  /** Gemini gives its wait in the body instead of a header. */
  retryAfterMs?: number;
}

/** `body` is an object or its JSON text. Returns undefined if it holds no message. */
export function readErrorBody(body: unknown): ErrorBody | undefined {
  const messages = new Set<string>();
  const labels: string[] = [];
  let retryAfterMs: number | undefined;

  function visit(value: unknown, depth: number): void {
    if (!value || depth > MAX_DEPTH) return;
    if (typeof value === "string") {
      const nested = parseJson(value);
      if (typeof nested === "object") visit(nested, depth + 1);
      else if (depth > 0) messages.add(value.trim());
    } else if (Array.isArray(value)) {
      for (const item of value) visit(item, depth + 1);
    } else if (typeof value === "object") {
      const fields = value as Record<string, unknown>;
      for (const key of LABEL_KEYS) {
        if (typeof fields[key] === "string" || typeof fields[key] === "number") labels.push(String(fields[key]));
      }
      if (typeof fields.retryDelay === "string")
        retryAfterMs = Number.parseFloat(fields.retryDelay) * 1000 || undefined;
      for (const key of [...MESSAGE_KEYS, ...WRAPPER_KEYS]) visit(fields[key], depth + 1);
    }
  }

  visit(body, 0);
  return messages.size > 0 ? { message: [...messages].join(": "), labels, retryAfterMs } : undefined;
}

function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
