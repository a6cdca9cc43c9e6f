import { followFeed } from "../../../clients/typescript/feed.ts";
import { untilAnswered } from "../../../clients/typescript/work.ts";
import type { PluginView } from "../../../common/api/plugin-views.ts";
import type { MessageView, ReceiptView, TaskView } from "../../../common/api/views.ts";
import { messageOf } from "../../../common/problem.ts";
import { visibleText } from "../../../common/visible.ts";
import { PROMPT, plainScreen, terminalScreen } from "../chat/screen.ts";
import { slashCommand } from "../chat/slash-commands.ts";
import { findBrainAsOwner, LOST } from "../client/connect.ts";
import { placeOf } from "../client/place.ts";
import { aside, progressOf } from "../client/progress.ts";

const RECENT_MESSAGES = 10;
const MAX_COMMANDS_AT_ONCE = 4;

const spoken = ({ from, text }: Pick<MessageView, "from" | "text">) =>
  from === "user" ? PROMPT + visibleText(text) : `\n${visibleText(text)}\n`;

export async function chat({ thread, folder }: { thread: string; folder?: string }): Promise<void> {
  const client = findBrainAsOwner();
  const { stdin, stdout } = process;
  const terminal = Boolean(stdin.isTTY && stdout.isTTY);
  const place = await placeOf(client, folder);
  const recent = await client.get<{ items: MessageView[]; cursor: number }>(
    `/v1/threads/${encodeURIComponent(thread)}/messages?last=${RECENT_MESSAGES}`,
  );
  const open = (await client.list<TaskView>("/v1/tasks?open=true")).filter((task) => task.thread === thread);
  if (terminal) {
    for (const message of recent.items) console.log(spoken(message));
    for (const { title, id, state } of open) console.log(aside(`${title} (${id}): ${state}`, stdout));
    console.log(aside("Type a message, or /help. Ctrl-D leaves, and tasks go on without you.", stdout));
  }

  const screen = terminal ? terminalScreen() : plainScreen();
  const say = (line: string) => screen.print(aside(line, stdout));
  const progress = progressOf(thread, open);
  const stop = new AbortController();
  /** Messages that were sent from this chat, and so are already on screen. */
  const typed: string[] = [];
  // A verdict's outcome is both printed by its command and posted to the thread. Whichever comes second is left out.
  const last = { output: "", reply: "" };
  let seen = recent.cursor;
  async function follow() {
    const options = { after: seen, partial: thread, signal: stop.signal, onLost: () => say(LOST) };
    for await (const entry of followFeed(client, options)) {
      if (entry.type === "partial") screen.showPartial(visibleText(entry.text));
      if (!("cursor" in entry)) continue;
      seen = entry.cursor;
      const line = progress(entry);
      if (line) say(line);
      if (entry.type !== "message" || entry.thread !== thread) continue;
      if (entry.from === "agent") {
        last.reply = visibleText(entry.text);
        if (last.reply !== last.output) screen.printReply(last.reply);
      } else if (typed[0] === entry.text) typed.shift();
      else screen.print(spoken(entry));
    }
  }

  function printOutput(text: string) {
    last.output = text;
    if (text !== last.reply) screen.print(text);
  }

  /** With piped input: the messages whose work is still to be waited for. */
  const sent: string[] = [];
  async function untilAllAnswered() {
    for (const id of sent.splice(0)) await untilAnswered(client, id, () => seen, { ownerWaitMs: Infinity });
  }

  async function send(text: string) {
    typed.push(text);
    try {
      const { id } = await client.post<ReceiptView>("/v1/messages", { text, thread, ...place });
      if (!terminal) sent.push(id);
    } catch (error) {
      if (!terminal) throw error;
      typed.pop();
      screen.print(`Not sent. ${visibleText(messageOf(error))}`);
    }
  }

  async function converse() {
    let running = 0;
    screen.prompt();
    for await (const text of screen.lines) {
      screen.prompt();
      if (!text.trim()) continue;
      const command = await slashCommand(text, () => client.list<PluginView>("/v1/plugins").catch(() => []));
      if (command && !terminal) await untilAllAnswered();
      Object.assign(last, { output: "", reply: "" });
      if (!command) await send(text);
      else if (!terminal) {
        if (!(await command(printOutput, stop.signal))) process.exitCode = 1;
      } else if (running >= MAX_COMMANDS_AT_ONCE) say(`${running} commands are still running. Wait for one to end.`);
      else {
        // Don't wait for the command: it may need a machine, or an approval that has to be typed in this chat.
        running++;
        void command(printOutput, stop.signal)
          .catch((error) => say(messageOf(error)))
          .finally(() => running--);
      }
    }
    await untilAllAnswered();
  }

  await Promise.race([converse(), follow()]).finally(() => {
    stop.abort();
    screen.lines.close();
  });
}
