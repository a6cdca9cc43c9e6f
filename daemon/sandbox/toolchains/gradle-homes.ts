/** The Gradle home that the sandbox profile names. */
export const FIRST_GRADLE_HOME = "gradle";
/** Past this many scopes with running jobs, the rest share the first home. */
const MAX_HOMES = 16;

/**
 * Gradle keeps its cache locked until another Gradle asks for the lock over loopback, which two scopes don't share. So
 * scopes that run jobs at the same time get different Gradle homes in the cache. The homes are kept and reused.
 */
export class GradleHomes {
  /** For each home, the scope that used it last, and how many of that scope's jobs are using it. */
  readonly #homes: { scope: string; jobs: number }[] = [];

  /** Gives the home's path in the cache. A scope keeps its home unless another has taken it meanwhile. */
  take(scope: string): { path: string; release(): void } {
    const known = this.#homes.find((home) => home.scope === scope) ?? this.#homes.find(({ jobs }) => jobs === 0);
    if (!known && this.#homes.length >= MAX_HOMES) return { path: FIRST_GRADLE_HOME, release() {} };
    const home = known ?? { scope, jobs: 0 };
    if (!known) this.#homes.push(home);
    home.scope = scope;
    home.jobs++;
    const index = this.#homes.indexOf(home);
    return { path: index === 0 ? FIRST_GRADLE_HOME : `gradle-${index + 1}`, release: () => void home.jobs-- };
  }
}
