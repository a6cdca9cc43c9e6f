import { setTimeout as sleep } from "node:timers/promises";
import { type Client, patiently } from "../../../clients/typescript/client.ts";
import type { ProgressView } from "../../../common/api/views.ts";

const POLL_MS = 250;

/**
 * Waits until a message's work is no longer moving, and the feed, now at cursor `seen()`, has shown all its replies.
 * `onRest` is called once for each task that comes to wait on a background job, which may never end.
 */
export async function untilAnswered(
  client: Client,
  id: string,
  seen: () => number,
  onRest?: (task: string) => void,
): Promise<ProgressView["state"]> {
  const told = new Set<string>();
  for (;;) {
    await sleep(POLL_MS);
    // Whoever follows the feed has already said that the brain is away.
    const {
      state,
      cursor,
      resting = [],
    } = await patiently(
      () => client.get<ProgressView>(`/v1/messages/${id}`),
      () => {},
    );
    for (const task of resting.filter((task) => !told.has(task))) {
      told.add(task);
      onRest?.(task);
    }
    if (state === "working") continue;
    if (seen() < cursor) await sleep(POLL_MS);
    if (seen() >= cursor) return state;
  }
}
