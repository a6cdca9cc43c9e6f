import type { WaitingShell } from "./waiting-shell.ts";

/** With one, a command that follows another at once would still wait for most of a build. */
const SPARES = 2;

/** Building a sandbox takes longer than a short command, so a scope's next ones are built ahead, like its last. */
export class SpareShells {
  #key: string | undefined;
  #shells: Promise<WaitingShell | undefined>[] = [];

  /** `key` stands for everything that went into a shell. Asking for another makes the present spares useless. */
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
