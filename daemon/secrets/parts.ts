import { randomBytes } from "node:crypto";
import { base64 } from "./spellings.ts";

export interface Entries {
  get(name: string): Promise<string | undefined>;
  set(name: string, value: string): Promise<void>;
  delete(name: string): Promise<void>;
}

const INDEX = /^farhand-parts:([0-9a-f]{8}):(\d{1,2})$/;

/**
 * Stores any text in entries that hold only short, plain lines. A value that doesn't fit is split, as base64, over new
 * entries, and the named entry becomes their index. Writing the index commits the change, so a failure before that
 * leaves the old value intact.
 */
export function inParts(entries: Entries, maxLength: number): Entries {
  /** Nothing points to these parts, so failing to delete one changes no value. */
  async function discard(parts: string[]): Promise<void> {
    for (const part of parts) await entries.delete(part).catch(() => {});
  }

  return {
    async get(name) {
      const head = await entries.get(name);
      const parts = partsIn(name, head);
      if (parts.length === 0) return head;
      const pieces = [];
      for (const part of parts) pieces.push(await entries.get(part));
      return pieces.includes(undefined) ? undefined : Buffer.from(pieces.join(""), "base64").toString();
    },

    async set(name, value) {
      const oldParts = partsIn(name, await entries.get(name));
      const fits = value.length <= maxLength && /^[ -~]*$/.test(value) && !INDEX.test(value);
      const encoded = base64(value);
      const head = fits
        ? value
        : `farhand-parts:${randomBytes(4).toString("hex")}:${Math.ceil(encoded.length / maxLength)}`;
      const parts = partsIn(name, head);
      try {
        for (const [index, part] of parts.entries()) {
          await entries.set(part, encoded.slice(index * maxLength, (index + 1) * maxLength));
        }
      } catch (error) {
        await discard(parts);
        throw error;
      }
      // If this write times out, it may still have happened, so both sets of parts are kept.
      await entries.set(name, head);
      await discard(oldParts);
    },

    async delete(name) {
      for (const part of partsIn(name, await entries.get(name))) await entries.delete(part);
      await entries.delete(name);
    },
  };
}

function partsIn(name: string, head: string | undefined): string[] {
  const [, generation, count] = INDEX.exec(head ?? "") ?? [];
  return Array.from({ length: Number(count ?? 0) }, (_, index) => `${name}.${generation}.${index}`);
}
