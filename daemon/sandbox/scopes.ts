import { log } from "../../common/log.ts";
import { messageOf } from "../../common/problem.ts";
import type { Backend, ScopeSandbox } from "./backend.ts";
import { clearOldScopes, MARK_EVERY_MS, useScopeFolder } from "./scope-folders.ts";

/** Each costs a few small processes. An idle scope has nothing running, so to close it loses nothing. */
const MAX_IDLE_SCOPES = 4;

export interface ScopeInUse {
  sandbox: ScopeSandbox;
  /** Where its /tmp really is. */
  tmp: string;
  release(): void;
}

/** The scopes that one keeper has open. */
export class Scopes {
  readonly #backend: Backend;
  readonly #folder: string;
  /** The most recently used comes last. */
  readonly #open = new Map<string, { sandbox: ScopeSandbox; jobs: number }>();

  constructor(backend: Backend, folder: string) {
    this.#backend = backend;
    this.#folder = folder;
    void this.#tidy();
    setInterval(() => this.#tidy(), MARK_EVERY_MS).unref();
  }

  use(id: string): ScopeInUse {
    const tmp = useScopeFolder(this.#folder, id);
    const scope = this.#open.get(id) ?? { sandbox: this.#backend.openScope(), jobs: 0 };
    this.#open.delete(id);
    this.#open.set(id, scope);
    scope.jobs++;
    const release = () => {
      scope.jobs--;
      const idle = [...this.#open].filter(([, { jobs }]) => jobs === 0);
      for (const [id, { sandbox }] of idle.slice(0, -MAX_IDLE_SCOPES)) {
        this.#open.delete(id);
        sandbox.close();
      }
    };
    return { sandbox: scope.sandbox, tmp, release };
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
