import { randomBytes } from "node:crypto";

/** Crockford's base 32: nothing that looks like another letter. */
const ALPHABET = "0123456789abcdefghjkmnpqrstvwxyz";

/** People and models type task and job ids, so those are short. */
const LENGTHS = {
  note: 6,
  process: 8,
  replica: 8,
  fetch: 16,
  proposal: 6,
  plugin: 6,
  incident: 8,
  question: 8,
  timer: 6,
  post: 16,
  draft: 6,
  router: 8,
  trial: 8,
  task: 8,
  remote: 8,
  program: 8,
  file: 8,
  attachment: 8,
  job: 12,
  trigger: 16,
  machine: 16,
  link: 16,
  call: 16,
  a2a: 16,
};

export function newId(kind: keyof typeof LENGTHS): string {
  return `${kind}_${Array.from(randomBytes(LENGTHS[kind]), (byte) => ALPHABET[byte % ALPHABET.length]).join("")}`;
}

/** Whether the session is a Router for threads that outsiders read or write. The owner's Router has the id "router". */
export const isSharedRouter = (session: string) => session.startsWith("router_");

export function isWholeId(text: string): boolean {
  return Object.entries(LENGTHS).some(
    ([kind, length]) => text.startsWith(`${kind}_`) && text.length === kind.length + 1 + length,
  );
}
