/** The main thread as the page holds it, and the reply that the Router is still writing. */
import { useEffect, useRef, useState } from "preact/hooks";
import type { LiveEntry } from "../../../../clients/typescript/types.ts";
import type { MessageView } from "../../../../common/api/views.ts";
import { get, type Page } from "../../data/api.ts";
import { useLoad, watchFeed } from "../../data/live.ts";

const PAGE = 50;
const MAX_MESSAGES = 1000;
/** A finished reply stays on show this long, for its message to load. */
const LINGER_MS = 2000;

interface Thread {
  messages: MessageView[];
  hasEarlier: boolean;
}

const read = async (query: string) => (await get<Page<MessageView>>(`/threads/main/messages?${query}`)).items;

/** Messages never change, so only new ones are read. The ones on show stay, or the page would move under the reader. */
async function withNewer(last: Thread | undefined): Promise<Thread> {
  const newest = last?.messages.at(-1);
  if (last && newest) {
    const [same, ...newer] = await read(`after=${newest.position - 1}&last=${MAX_MESSAGES}`);
    // Otherwise the brain was restored from a backup, or too much has been said since.
    if (same?.position === newest.position && same.at === newest.at)
      return newer.length > 0 ? { ...last, messages: [...last.messages, ...newer].slice(-MAX_MESSAGES) } : last;
  }
  const messages = await read(`last=${PAGE}`);
  return { messages, hasEarlier: messages.length === PAGE && messages[0]?.position !== 1 };
}

async function withEarlier({ messages }: Thread): Promise<Thread> {
  const first = messages[0]?.position ?? 1;
  const page = await read(`after=${Math.max(0, first - 1 - PAGE)}&limit=${PAGE}`);
  const earlier = page.filter(({ position }) => position < first);
  const all = [...earlier, ...messages];
  const hasMore = earlier.length === PAGE && earlier[0]?.position !== 1;
  return { messages: all, hasEarlier: hasMore && all.length + PAGE <= MAX_MESSAGES };
}

/** `wantEarlier` takes effect at the next refresh. */
export function useThread() {
  const wantsEarlier = useRef(false);
  const thread = useLoad<Thread>("main", async (last) => {
    const now = await withNewer(last);
    if (!wantsEarlier.current) return now;
    wantsEarlier.current = false;
    return withEarlier(now);
  });
  async function wantEarlier() {
    wantsEarlier.current = true;
  }
  return { thread, wantEarlier };
}

/** Empty if nothing is being written, or if `messages` already have it. */
export function usePartialReply(messages: MessageView[]): string {
  const [text, setText] = useState("");
  useEffect(() => {
    let timer: number | undefined;
    let isPosted = false;
    function receive(entry: LiveEntry) {
      if (entry.type === "message" && entry.thread === "main" && entry.from === "agent") isPosted = true;
      if (entry.type !== "partial") return;
      clearTimeout(timer);
      if (isPosted && !entry.text) timer = window.setTimeout(setText, LINGER_MS, "");
      else setText(entry.text);
      isPosted = false;
    }
    function onLost() {
      clearTimeout(timer);
      setText("");
    }
    const unwatch = watchFeed({ partial: "main", onLost }, receive);
    return () => {
      clearTimeout(timer);
      unwatch();
    };
  }, []);
  // Once its message has been seen, it stays hidden, whatever the owner says next.
  const replaced = useRef("");
  const answers = messages.slice(messages.findLastIndex(({ from }) => from === "user") + 1);
  if (!text || answers.some((message) => message.text.startsWith(text.trim()))) replaced.current = text;
  return replaced.current === text ? "" : text;
}
