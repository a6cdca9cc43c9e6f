import { setTimeout as sleep } from "node:timers/promises";
import { type Client, patiently } from "../../../clients/typescript/client.ts";
import type { ProgressView } from "../../../common/api/views.ts";

const POLL_MS = 250;

/** Waits until a message's work is no longer moving, and the feed, now at cursor `seen()`, has shown all its replies. */
export async function untilAnswered(client: Client, id: string, seen: () => number): Promise<ProgressView["state"]> {
  for (;;) {
    await sleep(POLL_MS);
    // Whoever follows the feed has already said that the brain is away.
    const { state, cursor } = await patiently(
      () => client.get<ProgressView>(`/v1/messages/${id}`),
      () => {},
    );
    if (state === "working") continue;
    if (seen() < cursor) await sleep(POLL_MS);
    if (seen() >= cursor) return state;
  }
}
