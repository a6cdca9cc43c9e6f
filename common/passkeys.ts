/** What the dashboard, the brain and a machine must agree on about passkeys. */
import type { DECISIONS } from "./api/states.ts";

export const MAX_PASSKEYS = 16;
export const MAX_PASSKEY_NAME_LENGTH = 60;

/** Crockford's base 32, which has no I, L, O or U. */
const CODE_ALPHABET = "0123456789ABCDEFGHJKMNPQRSTVWXYZ";
/** 80 bits, so that a brain can't search for a key of its own with the same code. */
const CODE_LENGTH = 16;

export type Decision = (typeof DECISIONS)[number];

export interface PublicPasskey {
  credentialId: string;
  /** A JSON Web Key, as text. */
  publicKey: string;
  origin: string;
  rpId: string;
}

const inGroups = (code: string) => code.replace(/(.{4})(?=.)/g, "$1-");

/** A code that identifies a passkey. The browser that made it and the machine each compute the code independently. */
export async function passkeyCode({ credentialId, publicKey, origin, rpId }: PublicPasskey): Promise<string> {
  const described = JSON.stringify(["farhand passkey 1", credentialId, publicKey, origin, rpId]);
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", new TextEncoder().encode(described)));
  return inGroups([...digest.slice(0, CODE_LENGTH)].map((byte) => CODE_ALPHABET[byte % 32]).join(""));
}

/** Normalises a code that a person typed. Returns undefined unless it is complete and valid. */
export function readPasskeyCode(typed: string): string | undefined {
  const code = typed.toUpperCase().replace(/[\s-]/g, "").replaceAll("O", "0").replace(/[IL]/g, "1");
  const isWhole = code.length === CODE_LENGTH && [...code].every((character) => CODE_ALPHABET.includes(character));
  return isWhole ? inGroups(code) : undefined;
}

/** The text whose bytes a passkey signs, to give one decision on the approval that has this challenge. */
export const challengeFor = (challenge: string, decision: Decision) => `farhand ${decision} ${challenge}`;

/** Browsers allow passkeys only under a host name, and only over HTTPS or on localhost. */
export function allowsPasskeys({ protocol, hostname }: Pick<URL, "protocol" | "hostname">): boolean {
  if (/^([\d.]+|\[.*\])$/.test(hostname)) return false;
  return protocol === "https:" || (protocol === "http:" && /(^|\.)localhost$/.test(hostname));
}

/** The owner is told this wherever they enrol a passkey. */
export const PASSKEY_WARNING =
  "With a passkey, a hijacked brain can approve nothing by itself. But the brain serves the page, so it could show " +
  "you one job while asking you to sign another. Unconfined jobs and changes of policy therefore stay at the machine.";
