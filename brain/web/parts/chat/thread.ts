/** The main thread as the page holds it, and the reply that the Router is still writing. */
import { useEffect, useRef, useState } from "preact/hooks";
import type { LiveEntry } from "../../../../clients/typescript/types.ts";
import type { MessageView } from "../../../../common/api/views.ts";
import { get, type Page } from "../../data/api.ts";
import { useLoad, watchFeed } from "../../data/live.ts";

const PAGE = 50;
const MAX_MESSAGES = 1000;
/** How long a finished reply stays on screen, so that its message has time to load. */
const LINGER_MS = 2000;

interface Thread {
  messages: MessageView[];
  hasEarlier: boolean;
}

const read = async (query: string) => (await get<Page<MessageView>>(`/threads/main/messages?${query}`)).items;

/** Loads only new messages, since messages never change. Those on screen are kept, so that the page doesn't jump. */
async function withNewer(last: Thread | undefined): Promise<Thread> {
  const newest = last?.messages.at(-1);
  if (last && newest) {
    const [same, ...newer] = await read(`after=${newest.position - 1}&last=${MAX_MESSAGES}`);
    // If our newest message isn't there, the brain was restored from a backup or too many have followed. Then reload.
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

/** The reply that the Router is writing. Empty if there is none, or if it is already in `messages`. */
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
  // Once the finished message has loaded, the partial reply stays hidden, even after the owner writes again.
  const replaced = useRef("");
  const answers = messages.slice(messages.findLastIndex(({ from }) => from === "user") + 1);
  if (!text || answers.some((message) => message.text.startsWith(text.trim()))) replaced.current = text;
  return replaced.current === text ? "" : text;
}
