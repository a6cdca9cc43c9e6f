import { readFileSync } from "node:fs";
import * as z from "zod/mini";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { codeOf, messageOf, Problem } from "../../common/problem.ts";
import type { StatePaths } from "../jobs/state-folder.ts";

export const HOW_TO_PAIR =
  "Get an invite with `farhand machine invite`, then run `farhand-daemon pair INVITE --workspace DIR` here.";

const identitySchema = z.object({
  name: z.string(),
  keyPem: z.string(),
  certificatePem: z.string(),
  caPem: z.string(),
  addresses: z.array(z.string()).check(z.minLength(1)),
  url: z.string(),
  /** The HTTPS certificate at the URL isn't checked. The TLS inside still proves who the brain is. */
  anyCertificate: z.optional(z.boolean()),
  revoked: z.boolean(),
});

/** This machine's credentials for its brain, and the brain's addresses. */
export type Identity = z.infer<typeof identitySchema>;

/** Every address of the brain, best first. */
export const addressesOf = ({ addresses, url }: Pick<Identity, "addresses" | "url">) => [
  ...new Set([...addresses, url].filter(Boolean)),
];

/** Undefined if the machine isn't paired. */
export function readIdentity(path: string): Identity | undefined {
  try {
    return identitySchema.parse(JSON.parse(readFileSync(path, "utf8")));
  } catch (error) {
    if (codeOf(error) === "ENOENT") return undefined;
    // Leave out a parser's message: it may quote the file, which holds the private key.
    throw new Problem(
      `Can't read this machine's identity in ${path}: ${codeOf(error) ? messageOf(error) : "the file is damaged"}.`,
      "Restore the file, or pair again with `farhand-daemon pair INVITE --replace`.",
    );
  }
}

export function requireIdentity(paths: StatePaths): Identity {
  const identity = readIdentity(paths.identity);
  if (identity) return identity;
  throw new Problem(`This machine isn't paired with a brain (nothing in ${paths.folder}).`, HOW_TO_PAIR);
}

export function saveIdentity(path: string, identity: Identity): void {
  writePrivateFile(path, `${JSON.stringify(identity, null, 2)}\n`);
}
