import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { writePrivateFile } from "../../common/atomic-write.ts";
import { codeOf, messageOf, Problem } from "../../common/problem.ts";
import type { StatePaths } from "../jobs/state-folder.ts";
import type { SecretRule } from "../policy/policy.ts";
import { realPath } from "../policy/real-path.ts";
import { Keychain } from "./keychain.ts";
import { MACOS_ENTRY_LENGTH, macosKeychain } from "./keychain-macos.ts";
import { type Entries, inParts } from "./parts.ts";

/** Windows caps an entry at 2,560 bytes, and keeps text as UTF-16. */
const KEYCHAIN_ENTRY_LENGTH = process.platform === "win32" ? 1200 : 32 * 1024;

/** Opens the place where values are kept, for as long as `use` takes. Names must have passed `checkSecretName`. */
export async function withStore<T>(
  paths: StatePaths,
  kind: SecretRule["store"],
  use: (store: Entries) => Promise<T>,
): Promise<T> {
  if (kind === "file") return use(fileStore(join(paths.folder, "secrets")));
  // One account may run several daemons, each with secrets of the same names.
  const service = `farhand-${createHash("sha256").update(realPath(paths.home)).digest("hex").slice(0, 12)}`;
  if (process.platform === "darwin") return use(inParts(macosKeychain(service), MACOS_ENTRY_LENGTH));
  const keychain = new Keychain(service);
  try {
    return await use(inParts(keychain, KEYCHAIN_ENTRY_LENGTH));
  } finally {
    keychain.close();
  }
}

/** One file for each secret, which only its permissions protect. */
function fileStore(folder: string): Entries {
  const failure = (error: unknown) =>
    new Problem(
      `Can't use the secrets in ${folder}: ${messageOf(error)}.`,
      "Check its owner and its disk's free space.",
    );
  return {
    async get(name) {
      try {
        return readFileSync(join(folder, name), "utf8");
      } catch (error) {
        if (codeOf(error) === "ENOENT") return undefined;
        throw failure(error);
      }
    },
    async set(name, value) {
      try {
        mkdirSync(folder, { recursive: true, mode: 0o700 });
        writePrivateFile(join(folder, name), value);
      } catch (error) {
        throw failure(error);
      }
    },
    async delete(name) {
      rmSync(join(folder, name), { force: true });
    },
  };
}
