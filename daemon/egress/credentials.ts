/** Puts secrets in place of their placeholders, in the headers that carry credentials and nowhere else. */
import type { JobSecret } from "../secrets/job-secrets.ts";
import type { Header } from "./headers.ts";
import { Refusal } from "./refusal.ts";

/** Header names such as X-Api-Key, Private-Token and X-Vault-Token. */
const CREDENTIAL_HEADER =
  /^(?:[a-z\d]+[-_]){0,3}(?:authorization|auth|token|api[-_]?key|(?:api|client)[-_]secret|(?:auth|access|application|subscription|license|functions)[-_]key)$/i;
/** Object stores save these headers with the object, for anyone to read back. */
const STORED_HEADER = /[-_]meta[-_]/i;
/**
 * A placeholder that follows "Basic" unencoded is not replaced. The host would base64-decode the value, and might echo
 * it in a form that the scrubber can't recognise.
 */
const BASIC = /^(basic\s+)(.*)$/i;

export interface Swap {
  headers: Header[];
  used: JobSecret[];
  /** The base64 of each Basic pair that now holds a value. */
  pairs: string[];
}

/** Headers are Latin-1 here, so a value goes out as its UTF-8 bytes. */
export function swapPlaceholders(headers: Header[], secrets: JobSecret[]): Swap {
  const used = new Set<JobSecret>();
  const pairs: string[] = [];

  function fill(text: string): string {
    return secrets.reduce(
      (filled, secret) =>
        filled.replace(secret.placeholder, () => {
          used.add(secret);
          return Buffer.from(secret.value).toString("latin1");
        }),
      text,
    );
  }

  function swap([name, value]: Header): Header {
    if (!CREDENTIAL_HEADER.test(name) || STORED_HEADER.test(name)) return [name, value];
    const [, scheme, encoded = ""] = BASIC.exec(value) ?? [];
    if (!scheme) return [name, checked(fill(value))];
    const sent = Buffer.from(encoded, "base64").toString("latin1");
    const filled = fill(sent);
    if (filled === sent) return [name, value];
    const pair = Buffer.from(filled, "latin1").toString("base64");
    pairs.push(pair);
    return [name, scheme + pair];
  }

  return { headers: headers.map(swap), used: [...used], pairs };
}

function checked(value: string): string {
  if (!/[^\t -~\x80-\xff]/.test(value)) return value;
  throw new Refusal(400, "can't put a secret of several lines in a header. Only Basic authentication can carry it.");
}
