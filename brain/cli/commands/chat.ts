import { clearScreenDown, createInterface, cursorTo, moveCursor } from "node:readline";
import { followFeed } from "../../../clients/typescript/feed.ts";
import type { MessageView, ReceiptView, TaskView } from "../../../common/api/views.ts";
import { messageOf } from "../../../common/problem.ts";
import { visibleText } from "../../../common/visible.ts";
import { findBrain } from "../client/connect.ts";
import { aside, progressOf } from "../client/progress.ts";
import { untilAnswered } from "../client/until-answered.ts";

const RECENT_MESSAGES = 10;
const PROMPT = "> ";

const spoken = ({ from, text }: Pick<MessageView, "from" | "text">) =>
  from === "user" ? PROMPT + visibleText(text) : `\n${visibleText(text)}\n`;

export async function chat({ thread }: { thread: string }): Promise<void> {
  const client = findBrain();
  const { stdin, stdout } = process;
  const terminal = Boolean(stdin.isTTY && stdout.isTTY);
  const recent = await client.get<{ items: MessageView[]; cursor: number }>(
    `/v1/threads/${encodeURIComponent(thread)}/messages?last=${RECENT_MESSAGES}`,
  );
  const open = (await client.list<TaskView>("/v1/tasks")).filter((task) => !task.endedAt && task.thread === thread);
  if (terminal) {
    for (const message of recent.items) console.log(spoken(message));
    for (const { title, id, state } of open) console.log(aside(`${title} (${id}): ${state}`, stdout));
    console.log(aside("Type a message. Ctrl-D leaves, and tasks go on without you.", stdout));
  }

  const lines = createInterface({ input: stdin, output: terminal ? stdout : undefined, prompt: PROMPT, terminal });
  // Node 20 puts pasted text at the end of the line, wherever the cursor is, while it has this flag off.
  stdin.prependListener("keypress", () => Object.assign(lines, { isCompletionEnabled: true }));
  let typing = terminal;
  lines
    .on("SIGINT", () => lines.close())
    .on("close", () => {
      typing = false;
    });

  /** Prints above the line being typed, and leaves that as it was. */
  function print(text: string) {
    if (typing) {
      const { rows } = lines.getCursorPos();
      moveCursor(stdout, 0, -rows);
      cursorTo(stdout, 0);
      clearScreenDown(stdout);
      // Readline goes up by as many rows as it last drew before it draws again.
      stdout.write(`${text}\n${"\n".repeat(rows)}`);
      lines.prompt(true);
    } else {
      console.log(text);
    }
  }

  const say = (line: string) => print(aside(line, stdout));
  const progress = progressOf(thread, open);
  const stop = new AbortController();
  /** Sent from here and so already on the screen. */
  const typed: string[] = [];
  let seen = recent.cursor;
  const following = followFeed(client, {
    after: seen,
    say,
    stop: stop.signal,
    onEntry(entry) {
      seen = entry.cursor;
      const line = progress(entry);
      if (line) say(line);
      if (entry.type !== "message" || entry.thread !== thread) return;
      if (entry.from === "user" && typed[0] === entry.text) typed.shift();
      else print(spoken(entry));
    },
  });

  async function converse() {
    const sent: string[] = [];
    if (typing) lines.prompt();
    for await (const text of lines) {
      if (typing) lines.prompt(true);
      if (!text.trim()) continue;
      typed.push(text);
      try {
        const { id } = await client.post<ReceiptView>("/v1/messages", { text, thread });
        if (!terminal) sent.push(id);
      } catch (error) {
        if (!terminal) throw error;
        typed.pop();
        print(`Not sent. ${visibleText(messageOf(error))}`);
      }
    }
    // Piped input ends at once, and whoever piped it wants the answers.
    for (const id of sent) await untilAnswered(client, id, () => seen);
  }

  await Promise.race([converse(), following]).finally(() => {
    stop.abort();
    lines.close();
  });
}
