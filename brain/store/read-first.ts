/** Finds out, with no lock, whether a transaction would change anything. */
import type { KyselyPlugin } from "kysely";

const WOULD_WRITE = new Error("The work has something to write.");

export function refuseWrite(): never {
  throw WOULD_WRITE;
}

export const onlyReads: KyselyPlugin = {
  transformQuery: ({ node }) => (node.kind === "SelectQueryNode" ? node : refuseWrite()),
  transformResult: async ({ result }) => result,
};
