/** What a thread said before the agent first heard of it. "Fix this" is about the messages above it. */
import type { WebClient } from "@slack/web-api";
import { type Lookup, type Part, unreadable } from "../../triggers/carried.ts";
import { Contents, contentsOf, unescaped } from "./contents.ts";
import type { FilePart } from "./files.ts";

const MAX_MESSAGES = 30;
const WHAT = "the earlier messages of its thread";

export interface Agent {
  user: string;
  bot: string | undefined;
}

export const isAgents = ({ user, bot_id: bot }: Contents, agent: Agent) =>
  user === agent.user || Boolean(bot && bot === agent.bot);

export type History = (channel: string, root: string, before: string) => Lookup;

export function slackHistory(web: WebClient, agent: Agent, filePart: FilePart): History {
  function partsOf(message: Contents): Part[] {
    const sender = message.bot_id ?? message.user ?? "";
    const { text, parts } = contentsOf(message, filePart);
    const quote = { kind: "quote", sender, text: unescaped(text) } as const;
    if (isAgents(message, agent)) return [{ ...quote, heading: "Earlier in its thread, by you", isAgents: true }];
    return [{ ...quote, heading: `Earlier in its thread, by ${sender}` }, ...parts];
  }
  async function read(channel: string, root: string, before: string): Promise<Part[]> {
    const query = { channel, ts: root, latest: before, limit: MAX_MESSAGES };
    const { messages = [], has_more } = await web.conversations.replies(query);
    const earlier = messages.filter(({ ts }) => Number(ts) < Number(before));
    const parts = earlier.flatMap((message) => partsOf(Contents.parse(message)));
    return has_more ? [...parts, unreadable("all of its thread", `Only ${MAX_MESSAGES} messages are read.`)] : parts;
  }
  return (...place) => ({
    kind: "lookup",
    what: WHAT,
    load: async (isNewThread) => (isNewThread ? read(...place).catch((error) => [unreadable(WHAT, error)]) : []),
  });
}
