/** Names for the things that need approval. The machine, the link and the API all use the same ones. */

/** A command that asks for this profile keeps its usual one, and can also use macOS's certificate checks. */
export const MACOS_TRUST = "macos-trust";

export const isHostNeed = (need: string) => need.startsWith("host:");

/** Completes "The job asks to ...". */
export function needsInWords(needs: string[]): string {
  return needs.map(inWords).join(", and to ");
}

function inWords(need: string): string {
  const name = need.slice(need.indexOf(":") + 1);
  if (need === "unconfined") return "run unconfined, with your whole account";
  if (need === "no-undo") return "let its task change files in that folder that are too large to back up, with no undo";
  if (need === "workspaces") return "work in your own files and read your workspaces, on an outsider's word";
  if (need === MACOS_TRUST) return "use macOS's check of certificates, by which a program could send data to any host";
  if (isHostNeed(need)) return `reach ${name}`;
  if (need.startsWith("secret:")) return `use the secret ${name}`;
  return need.startsWith("profile:") ? `run in the profile "${name}"` : `have "${need}"`;
}
