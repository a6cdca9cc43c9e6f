import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import type { OpenScope } from "./open-scope.ts";
import { clearOldScopes, MARK_EVERY_MS, useScopeFolder } from "./scope-folders.ts";

/** Each open scope costs a few small processes. An idle scope runs nothing, so closing it loses nothing. */
const MAX_IDLE_SCOPES = 4;

export interface ScopeInUse extends Omit<OpenScope, "close"> {
  /** Where its /tmp really is. */
  tmp: string;
  release(): void;
}

/** The scopes that one keeper has open. */
export class Scopes {
  readonly #openScope: (id: string) => OpenScope;
  readonly #folder: string;
  /** The most recently used comes last. */
  readonly #open = new Map<string, OpenScope & { jobs: number }>();

  constructor(openScope: (id: string) => OpenScope, folder: string) {
    this.#openScope = openScope;
    this.#folder = folder;
    void this.#tidy();
    setInterval(() => this.#tidy(), MARK_EVERY_MS).unref();
  }

  use(id: string): ScopeInUse {
    const tmp = useScopeFolder(this.#folder, id);
    const scope = this.#open.get(id) ?? { ...this.#openScope(id), jobs: 0 };
    this.#open.delete(id);
    this.#open.set(id, scope);
    scope.jobs++;
    const release = () => {
      scope.jobs--;
      const idle = [...this.#open].filter(([, { jobs }]) => jobs === 0);
      for (const [id, { close }] of idle.slice(0, -MAX_IDLE_SCOPES)) {
        this.#open.delete(id);
        close();
      }
    };
    return { sandbox: scope.sandbox, relays: scope.relays, tmp, release };
  }

  async #tidy(): Promise<void> {
    try {
      for (const id of this.#open.keys()) useScopeFolder(this.#folder, id);
      await clearOldScopes(this.#folder);
    } catch (error) {
      log.warn(`Can't clear away the /tmp of old scopes: ${messageOf(error)}.`);
    }
  }
}
