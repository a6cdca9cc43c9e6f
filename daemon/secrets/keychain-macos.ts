/**
 * macOS's keychain, through the system's own `security` program. The keychain trusts the signature of the program that
 * stored an entry. Node's and Farhand's change with upgrades, and each change would bring a dialog that asks for a password.
 */
import { execFile } from "node:child_process";
import { Problem } from "../../common/problem.ts";
import type { Entries } from "./parts.ts";

/** Long enough for the owner to answer a dialog, which closes when the program is stopped. */
const ANSWER_TIMEOUT_MS = 60_000;
const NOT_FOUND = 44;

/** `security` reads a line of up to 4,095 bytes, and a value goes in it as hex. */
export const MACOS_ENTRY_LENGTH = 1800;

/** Values must be printable ASCII, and names single words. */
export function macosKeychain(service: string, program = "/usr/bin/security"): Entries {
  /** Gives what was printed, or undefined if there is no such entry. */
  function run(args: string[], input = ""): Promise<string | undefined> {
    return new Promise((resolve, reject) => {
      const child = execFile(program, args, { timeout: ANSWER_TIMEOUT_MS }, (error, printed, complaint) => {
        if (!error) resolve(printed.replace(/\n$/, ""));
        else if (error.code === NOT_FOUND) resolve(undefined);
        else reject(error.killed ? unanswered() : failure(complaint || `code ${error.code ?? error.signal}`));
      });
      // It may end without reading its input. Its exit code then says why.
      child.stdin?.on("error", () => {}).end(input);
    });
  }
  const entry = (name: string) => ["-s", service, "-a", name];
  return {
    get: (name) => run(["find-generic-password", ...entry(name), "-w"]),
    async set(name, value) {
      // The value goes on standard input, because every process can see another's arguments.
      const line = ["add-generic-password", "-U", ...entry(name), "-X", Buffer.from(value).toString("hex")];
      if ((await run(["-i"], `${line.join(" ")}\n`)) === undefined) throw failure("it stored nothing");
    },
    async delete(name) {
      await run(["delete-generic-password", ...entry(name)]);
    },
  };
}

const unanswered = () =>
  new Problem(
    `The keychain didn't answer within ${ANSWER_TIMEOUT_MS / 1000} s, so it was probably asking for a password on the Mac's screen.`,
    "Try again while someone is there, and choose Always Allow.",
  );

function failure(complaint: string): Problem {
  if (/interaction is not allowed|locked/i.test(complaint)) {
    return new Problem(
      "The keychain is locked.",
      "Log in at the Mac's screen, or run `security unlock-keychain` in this session. Then try again.",
    );
  }
  // The error message may repeat the value in hex, so that is removed.
  const cause = complaint
    .trim()
    .split("\n")[0]
    ?.replace(/-X \S+|[\da-f]{16,}/g, "…")
    .replace(/\.$/, "")
    .slice(0, 200);
  return new Problem(`Can't use the keychain: ${cause}.`, "Try again, or set the secret with `--store file`.");
}
