/** `farhand acp`: an agent of the Agent Client Protocol. Each of its sessions is a thread of the brain's. */
import { createHash, randomBytes } from "node:crypto";
import { isAbsolute, resolve } from "node:path";
import {
  type AgentContext,
  agent,
  type InitializeResponse,
  type ListSessionsRequest,
  type ListSessionsResponse,
  PROTOCOL_VERSION,
  RequestError,
} from "@agentclientprotocol/sdk";
import { withQuery } from "../../../clients/typescript/client.ts";
import { Farhand, FarhandError } from "../../../clients/typescript/farhand.ts";
import { pathTo } from "../../../clients/typescript/resources.ts";
import type { ThreadView } from "../../../common/api/thread-views.ts";
import type { MessageView, Page } from "../../../common/api/views.ts";
import { messageOf } from "../../../common/problem.ts";
import { RELEASE } from "../../../common/versions.ts";
import { localZone } from "../../../common/zoned-time.ts";
import { availableCommands } from "./commands.ts";
import { Conversation } from "./conversation.ts";
import { Editor, warn } from "./editor.ts";
import { Session } from "./session.ts";
import { lineStream } from "./stdio.ts";

const PREFIX = "editor-";
const OWN_ID = /^editor-[\da-f]{8}-[\da-f]{12}$/;
const REPLAYED_MESSAGES = 1000;
const LISTED_SESSIONS = 100;
const MAX_SESSIONS = 1000;
/** Each has a connection to the brain. An older one is followed again from its next prompt on. */
const MAX_FOLLOWED = 16;

const ABOUT: InitializeResponse = {
  protocolVersion: PROTOCOL_VERSION,
  agentInfo: { name: "farhand", title: "Farhand", version: RELEASE },
  agentCapabilities: {
    loadSession: true,
    promptCapabilities: { image: true, embeddedContext: true },
    sessionCapabilities: { list: {}, resume: {} },
  },
  authMethods: [
    {
      id: "farhand-login",
      name: "Use the login of `farhand`",
      description: "Run `farhand up` or `farhand login URL` in a terminal first, or set FARHAND_TOKEN.",
    },
  ],
};

function requireAbsolute(cwd: string): string {
  if (isAbsolute(cwd) && cwd.length <= 4096 && !cwd.includes("\0")) return cwd;
  throw RequestError.invalidParams(undefined, "cwd must be an absolute path.");
}

/** The threads of one folder share the start of their names. */
const prefixFor = (cwd: string) =>
  `${PREFIX}${createHash("sha256")
    .update(resolve(requireAbsolute(cwd)))
    .digest("hex")
    .slice(0, 8)}-`;

/** Editors show an error's message, so that is where the cause and the remedy go. */
async function explaining<Answer>(handle: () => Promise<Answer>): Promise<Answer> {
  try {
    return await handle();
  } catch (error) {
    if (error instanceof RequestError) throw error;
    const status = error instanceof FarhandError ? error.status : undefined;
    const kind = status === 401 ? "authRequired" : status === 400 || status === 413 ? "invalidParams" : "internalError";
    throw new RequestError(RequestError[kind]().code, messageOf(error));
  }
}

async function listSessions({ cwd, cursor }: ListSessionsRequest): Promise<ListSessionsResponse> {
  const query = { prefix: cwd ? prefixFor(cwd) : PREFIX, after: cursor ?? undefined, limit: LISTED_SESSIONS };
  const { items, next } = await new Farhand().api.get<Page<ThreadView>>(withQuery("/v1/threads", query));
  const sessions = items.flatMap(({ id, title, folder, heardAt }) => {
    const place = cwd ?? folder;
    return place ? [{ sessionId: id, cwd: place, title, updatedAt: heardAt }] : [];
  });
  return { sessions, ...(next && { nextCursor: next }) };
}

export async function serveAcp(): Promise<void> {
  /** The most recently used is last. */
  const sessions = new Map<string, Session>();

  function use(id: string, session = sessions.get(id)): Session {
    if (!session) throw RequestError.resourceNotFound(id.slice(0, 200));
    sessions.delete(id);
    sessions.set(id, session);
    const idle = [...sessions].slice(0, -MAX_FOLLOWED).filter(([, { conversation }]) => !conversation.isInTurn);
    for (const [, { conversation }] of idle) conversation.leave();
    if (idle[0] && sessions.size > MAX_SESSIONS) sessions.delete(idle[0][0]);
    return session;
  }

  /** The brain is looked for each time, as the user may have started it or logged in since the last try. */
  async function open(client: AgentContext, id: string, cwd: string, { isShown }: { isShown: boolean }): Promise<void> {
    requireAbsolute(cwd);
    const farhand = new Farhand({ timeZone: localZone() });
    const path = withQuery(`${pathTo("threads", id)}/messages`, { last: REPLAYED_MESSAGES, limit: REPLAYED_MESSAGES });
    const { items, cursor } = await farhand.api.get<{ items: MessageView[]; cursor: number }>(path);
    if (items.length === 0 && !OWN_ID.test(id)) throw RequestError.resourceNotFound(id.slice(0, 200));
    const editor = new Editor(client, id);
    const conversation = new Conversation(farhand, editor, id, cursor);
    const commands = await availableCommands(farhand);
    if (sessions.get(id)?.conversation.isInTurn)
      throw RequestError.invalidRequest(undefined, "this conversation is open, and its turn hasn't ended.");
    sessions.get(id)?.conversation.leave();
    if (items.length > 0) await (isShown ? conversation.replay(items) : conversation.resume());
    const session = use(id, new Session(conversation, cwd));
    // An editor knows a session only once it has this request's answer.
    setImmediate(async () => {
      await editor.update({ sessionUpdate: "available_commands_update", availableCommands: commands });
      if (items.length === 0) return;
      await conversation.showWaiting().catch(warn);
      if (sessions.get(id) === session) void conversation.follow();
    });
  }

  const connection = agent({ name: "farhand" })
    .onRequest("initialize", () => ABOUT)
    .onRequest("authenticate", () => explaining(() => new Farhand().messages("main", { last: 1 }).then(() => ({}))))
    .onRequest("session/new", ({ client, params: { cwd } }) =>
      explaining(async () => {
        const sessionId = prefixFor(cwd) + randomBytes(6).toString("hex");
        await open(client, sessionId, cwd, { isShown: false });
        return { sessionId };
      }),
    )
    .onRequest("session/load", ({ client, params: { sessionId, cwd } }) =>
      explaining(() => open(client, sessionId, cwd, { isShown: true }).then(() => ({}))),
    )
    .onRequest("session/resume", ({ client, params: { sessionId, cwd } }) =>
      explaining(() => open(client, sessionId, cwd, { isShown: false }).then(() => ({}))),
    )
    .onRequest("session/list", ({ params }) => explaining(() => listSessions(params)))
    .onRequest("session/prompt", ({ params: { sessionId, prompt } }) =>
      explaining(async () => ({ stopReason: await use(sessionId).prompt(prompt) })),
    )
    .onNotification("session/cancel", ({ params }) => sessions.get(params.sessionId)?.cancel())
    .connect(lineStream(process.stdin, process.stdout));

  if (process.stdin.isTTY)
    console.error("This speaks the Agent Client Protocol, for an editor to run. Ctrl-D ends it.");
  await connection.closed;
  // Only this process ends. The work is the brain's.
  process.exit(0);
}
