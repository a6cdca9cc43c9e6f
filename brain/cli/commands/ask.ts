import { followFeed } from "../../../clients/typescript/feed.ts";
import type { ReceiptView } from "../../../common/api/views.ts";
import { Problem } from "../../../common/problem.ts";
import { visibleText } from "../../../common/visible.ts";
import { attach } from "../client/attachments.ts";
import { findBrainAsOwner } from "../client/connect.ts";
import { placeOf } from "../client/place.ts";
import { aside, progressOf } from "../client/progress.ts";
import { untilAnswered } from "../client/until-answered.ts";

interface AskOptions {
  thread: string;
  wait?: boolean;
  folder?: string;
  attach?: string[];
}

export async function ask(
  words: string[],
  { thread, wait = process.stdout.isTTY, folder, attach: paths = [] }: AskOptions,
): Promise<void> {
  const client = findBrainAsOwner();
  const say = (line: string) => console.error(aside(line, process.stderr));
  const place = await placeOf(client, folder);
  const attachments = await attach(client, paths, say);
  const message = { text: words.join(" "), thread, ...place, ...(attachments.length > 0 && { attachments }) };
  const receipt = await client.post<ReceiptView>("/v1/messages", message);
  if (receipt.refusal) throw new Problem(receipt.refusal);
  if (!wait) {
    console.error("Sent. The answer will be in `farhand chat`; --wait prints it here.");
    return;
  }

  const progress = progressOf(thread);
  const stop = new AbortController();
  let seen = receipt.cursor;
  const following = followFeed(client, {
    after: seen,
    say,
    stop: stop.signal,
    onEntry(entry) {
      seen = entry.cursor;
      if (entry.type === "message" && entry.thread === thread && entry.from === "agent")
        console.log(visibleText(entry.text));
      const line = progress(entry);
      if (line) say(line);
      if (line && entry.type === "task" && entry.state === "waiting_user" && !entry.awaitsApproval)
        say(`Answer in another terminal: farhand task steer ${entry.id} TEXT`);
    },
  });
  const onRest = (task: string) =>
    say(`It waits while a background job runs. Ctrl-C leaves that running, and \`farhand task stop ${task}\` ends it.`);
  const state = await Promise.race([untilAnswered(client, receipt.id, () => seen, onRest), following]).finally(() =>
    stop.abort(),
  );
  if (state === "stalled") throw new Problem("The work has not ended, and can't go on without you.");
}
