import { type ChildProcess, spawn } from "node:child_process";
import { Problem } from "../../common/problem.ts";
import { bundlePath } from "../processes/own-program.ts";
import type { KeychainAnswer, KeychainCall } from "./keychain-process.ts";
import type { Entries } from "./parts.ts";

const ANSWER_TIMEOUT_MS = 3500;
const USE_A_FILE = "On a machine with no desktop, set the secret with `--store file`.";

/** The system's keychain, through a process of its own. Make one call at a time, and close it afterwards. */
export class Keychain implements Entries {
  readonly #service: string;
  readonly #process: ChildProcess;
  readonly #ended: Promise<Problem>;

  constructor(service: string) {
    this.#service = service;
    // Values travel over the IPC channel, never as arguments.
    this.#process = spawn(process.execPath, [bundlePath("keychain")], {
      stdio: ["ignore", "ignore", "ignore", "ipc"],
      windowsHide: true,
    });
    this.#ended = new Promise((resolve) => {
      this.#process
        .on("error", (error) => resolve(failure(error.message)))
        .on("exit", (code, signal) => resolve(failure(`its process ended with ${signal ?? `code ${code}`}`)));
    });
  }

  get(name: string): Promise<string | undefined> {
    return this.#call({ do: "get", service: this.#service, name });
  }

  async set(name: string, value: string): Promise<void> {
    await this.#call({ do: "set", service: this.#service, name, value });
  }

  async delete(name: string): Promise<void> {
    await this.#call({ do: "delete", service: this.#service, name });
  }

  close(): void {
    this.#process.kill("SIGKILL");
  }

  #call(call: KeychainCall): Promise<string | undefined> {
    let timer: NodeJS.Timeout;
    return new Promise<string | undefined>((resolve, reject) => {
      timer = setTimeout(() => {
        this.close();
        reject(silence());
      }, ANSWER_TIMEOUT_MS);
      void this.#ended.then(reject);
      this.#process.once("message", ({ value, error }: KeychainAnswer) =>
        error === undefined ? resolve(value) : reject(failure(error)),
      );
      this.#process.send?.(call);
    }).finally(() => clearTimeout(timer));
  }
}

function silence(): Problem {
  return new Problem(
    "The keychain didn't answer.",
    "If it is showing a prompt on the machine's screen, answer that; otherwise restart it. Then try again.",
  );
}

/** The addon's failures can be told apart only by their text. */
function failure(detail: string): Problem {
  if (/NoReply|did not receive a reply|timed? ?out/i.test(detail)) return silence();
  if (/locked|dismissed|prompt|interaction is not allowed/i.test(detail)) {
    return new Problem("The keychain is locked.", "Unlock it at the machine, then try again.");
  }
  if (/ServiceUnknown|not provided by any|no secret service/i.test(detail)) {
    return new Problem(
      "There is no keychain on this session's bus.",
      `Start one, such as gnome-keyring or KeePassXC. ${USE_A_FILE}`,
    );
  }
  if (/d-?bus|zbus/i.test(detail)) {
    return new Problem(
      "There is no session bus (D-Bus) to reach a keychain through.",
      `Run this from a desktop session. ${USE_A_FILE}`,
    );
  }
  return new Problem(`Can't use the keychain: ${detail}.`, USE_A_FILE);
}
