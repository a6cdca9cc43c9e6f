import type { WaitingShell } from "./waiting-shell.ts";

/** With only one spare, a command that directly follows another would still wait for most of a sandbox's setup. */
const SPARES = 2;

/**
 * Builds a scope's next sandboxes ahead of time, with the settings of its last. Building one takes longer than a short
 * command.
 */
export class SpareShells {
  #key: string | undefined;
  #shells: Promise<WaitingShell | undefined>[] = [];

  /** `key` identifies everything that a shell was built from. A different key discards the current spares. */
  take(key: string): Promise<WaitingShell | undefined> | undefined {
    if (key !== this.#key) this.drop();
    this.#key = key;
    return this.#shells.shift();
  }

  refill(key: string, start: () => Promise<WaitingShell>): void {
    // After a failure the job builds its own, and reports what is wrong.
    while (key === this.#key && this.#shells.length < SPARES) this.#shells.push(start().catch(() => undefined));
  }

  drop(): void {
    for (const starting of this.#shells.splice(0)) void starting.then((shell) => shell?.discard());
    this.#key = undefined;
  }
}
