const ROOT = 0;

/** Finds many patterns at once in bytes that come one at a time (Aho-Corasick). */
export class PatternSearch {
  /** From a state times 256 plus a byte, to the next state. A state stands for a prefix of some pattern. */
  readonly #edges = new Map<number, number>();
  /** A copy of the root's edges for speed, because most bytes are looked up there. */
  readonly #starts = new Int32Array(256);
  readonly #fallback = [ROOT];
  readonly #depth = [0];
  readonly #matched = [0];
  #state = ROOT;

  constructor(patterns: Uint8Array[]) {
    // A level at a time, because a state falls back to a shallower one, which must be complete by then.
    let growing = patterns.map((bytes) => ({ bytes, state: ROOT }));
    for (let depth = 1; growing.length > 0; depth++) {
      growing = growing.filter(({ bytes }) => bytes.length >= depth);
      for (const pattern of growing) {
        pattern.state = this.#extend(pattern.state, pattern.bytes[depth - 1] ?? 0, depth);
        if (pattern.bytes.length === depth) this.#matched[pattern.state] = depth;
      }
    }
  }

  /** How many of the latest bytes could be the start of a pattern. */
  get pending(): number {
    return this.#depth[this.#state] ?? 0;
  }

  /** Gives the length of the longest pattern that ends with this byte, or zero. */
  step(byte: number): number {
    this.#state = this.#next(this.#state, byte);
    return this.#matched[this.#state] ?? 0;
  }

  reset(): void {
    this.#state = ROOT;
  }

  #next(from: number, byte: number): number {
    for (let state = from; state !== ROOT; state = this.#fallback[state] ?? ROOT) {
      const next = this.#edges.get(state * 256 + byte);
      if (next !== undefined) return next;
    }
    return this.#starts[byte] ?? ROOT;
  }

  #extend(parent: number, byte: number, depth: number): number {
    const known = this.#edges.get(parent * 256 + byte);
    if (known !== undefined) return known;
    const state = this.#depth.push(depth) - 1;
    const fallback = parent === ROOT ? ROOT : this.#next(this.#fallback[parent] ?? ROOT, byte);
    this.#fallback.push(fallback);
    this.#matched.push(this.#matched[fallback] ?? 0);
    this.#edges.set(parent * 256 + byte, state);
    if (parent === ROOT) this.#starts[byte] = state;
    return state;
  }
}
