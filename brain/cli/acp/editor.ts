/** What one conversation shows in the editor. */
import type {
  AgentContext,
  RequestPermissionRequest,
  RequestPermissionResponse,
  SessionUpdate,
  ToolCallContent,
} from "@agentclientprotocol/sdk";
import { randomKey } from "../../../clients/typescript/client.ts";
import { messageOf } from "../../../common/problem.ts";
import { visibleText } from "../../../common/visible.ts";

type Chunk = "agent_message_chunk" | "agent_thought_chunk" | "user_message_chunk";

const WITHDRAWN = "\n\n*(That draft was withdrawn.)*";

export const textContent = (text: string): ToolCallContent => ({ type: "content", content: { type: "text", text } });

/** For a detail that can't be shown, which must not end the conversation. Editors keep standard error in their logs. */
export function warn(error: unknown): void {
  if (!(error instanceof Error && error.name === "AbortError")) console.error(visibleText(messageOf(error)));
}

export class Editor {
  readonly #client: AgentContext;
  readonly #sessionId: string;
  #lastKind = "";
  #messageId = "";
  /** The part of an unfinished reply that has been sent. A chunk can't be taken back. */
  #draft = "";

  constructor(client: AgentContext, sessionId: string) {
    this.#client = client;
    this.#sessionId = sessionId;
  }

  async update(update: SessionUpdate): Promise<void> {
    if (update.sessionUpdate === "tool_call") this.#lastKind = "tool_call";
    // This fails only once the editor has gone.
    await this.#client.notify("session/update", { sessionId: this.#sessionId, update }).catch(() => {});
  }

  /** Aborting `signal` tells the editor that no answer is needed any more. */
  ask(question: Omit<RequestPermissionRequest, "sessionId">, signal: AbortSignal): Promise<RequestPermissionResponse> {
    const request = { sessionId: this.#sessionId, ...question };
    return this.#client.request("session/request_permission", request, { cancellationSignal: signal });
  }

  /** The editor has shown a prompt by itself. */
  notePrompt(): void {
    this.#lastKind = "user_message_chunk";
  }

  /** Shows a whole message. Not every editor tells messages apart by their ids, so a blank line does too. */
  say(text: string, kind: Chunk = "agent_message_chunk"): Promise<void> {
    const gap = this.#lastKind === kind ? "\n\n" : "";
    this.#lastKind = kind;
    this.#messageId = randomKey();
    if (kind === "agent_message_chunk") this.#draft = "";
    return this.#append(gap + text, kind);
  }

  /** Shows the reply that is being written. `partial` is all of it so far, or empty if it won't be posted. */
  async showDraft(partial: string): Promise<void> {
    const [text, shown] = [partial.trim(), this.#draft];
    const sent: Promise<void>[] = [];
    if (shown && text.startsWith(shown)) sent.push(this.#append(text.slice(shown.length)));
    else {
      if (shown) sent.push(this.#append(WITHDRAWN));
      if (text) sent.push(this.say(text));
    }
    this.#draft = text;
    await Promise.all(sent);
  }

  /** Shows a posted reply, or the rest of it if it was the draft. */
  showReply(text: string): Promise<void> {
    const shown = this.#draft;
    this.#draft = "";
    return shown && text.trimStart().startsWith(shown)
      ? this.#append(text.trimStart().slice(shown.length))
      : this.say(text);
  }

  async #append(text: string, sessionUpdate: Chunk = "agent_message_chunk"): Promise<void> {
    if (text) await this.update({ sessionUpdate, messageId: this.#messageId, content: { type: "text", text } });
  }
}
