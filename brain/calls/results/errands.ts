/** Calls to remote MCP servers, which the brain makes itself. Like a job, each is made at most once. */
import { messageOf } from "../../../common/problem.ts";
import { RELEASE } from "../../../common/versions.ts";
import type { CallRef } from "../../sessions/events.ts";
import { newId } from "../../store/ids.ts";
import { type Pump, startSideBySide } from "../../store/pump.ts";
import type { Store, Tx } from "../../store/store.ts";
import type { Row } from "../../store/tables.ts";
import { type Answer, logAnswer } from "./answers.ts";
import { mcpAnswer } from "./mcp-answers.ts";
import type { McpRequest } from "./reader.ts";

const AT_ONCE = 16;
const TIMEOUT_MS = 5 * 60_000;
const MAX_ANSWER_BYTES = 8 * 1024 * 1024;
const UNSURE = "The call may or may not have taken effect, so check before you repeat it.";

export type RemoteServers = Map<string, RemoteServer>;

interface RemoteServer {
  url: string;
  token: string | undefined;
  /** Tasks that rest on an outsider's word may use it. */
  outsiders: boolean;
}

export async function addErrand(tx: Tx, taskId: string, call: CallRef, server: string, request: McpRequest) {
  const row = { id: newId("call"), taskId, replySeq: call.reply, callIndex: call.index, server, createdAt: tx.now };
  await tx.db
    .insertInto("errands")
    .values({ ...row, request: JSON.stringify(request) })
    .execute();
  tx.hint("errands");
}

export function startErrands(store: Store, servers: RemoteServers): Pump {
  return startSideBySide(store, {
    name: "call MCP servers",
    hint: "errands",
    atOnce: AT_ONCE,
    due: () => store.db.selectFrom("errands").selectAll().orderBy("createdAt").orderBy("callIndex").execute(),
    async work(errand, signal) {
      const claim = (tx: Tx) =>
        tx.db
          .updateTable("errands")
          .set({ begun: 1 })
          .where("id", "=", errand.id)
          .where("begun", "=", errand.begun)
          .returning("id")
          .executeTakeFirst();
      if (!(await store.transact(claim))) return;
      const answer = errand.begun
        ? { text: `The brain restarted before the server answered. ${UNSURE}`, isError: true }
        : await run(errand, servers.get(errand.server), signal);
      await store.transact(async (tx) => {
        const isOpen = await tx.db.deleteFrom("errands").where("id", "=", errand.id).returning("id").executeTakeFirst();
        if (isOpen) await logAnswer(tx, errand, async () => answer);
      });
    },
  });
}

async function run(errand: Row<"errands">, server: RemoteServer | undefined, signal: AbortSignal): Promise<Answer> {
  if (!server) return { text: `The server ${errand.server} is no longer configured.`, isError: true };
  const [{ Client }, { StreamableHTTPClientTransport }, { ResultSchema }] = await Promise.all([
    import("@modelcontextprotocol/sdk/client/index.js"),
    import("@modelcontextprotocol/sdk/client/streamableHttp.js"),
    import("@modelcontextprotocol/sdk/types.js"),
  ]);
  const { url, token } = server;
  const request: McpRequest = JSON.parse(errand.request);
  const scrubbed = (text: string) => (token ? text.replaceAll(token, "[hidden]") : text);
  const client = new Client({ name: "farhand", version: RELEASE });
  const transport = new StreamableHTTPClientTransport(new URL(url), {
    requestInit: { headers: token ? { authorization: `Bearer ${token}` } : {} },
    fetch: (address, init) => boundedFetch(address, init, () => void client.close()),
  });
  let sent = false;
  try {
    await client.connect(transport, { signal });
    sent = request.method === "tools/call";
    const { method, params } = request;
    const result = await client.request({ method, params }, ResultSchema, { signal, timeout: TIMEOUT_MS });
    const answer = mcpAnswer(errand.server, request, result);
    return { ...answer, text: scrubbed(answer.text) };
  } catch (error) {
    const cause = scrubbed(messageOf(error)).slice(0, 1000);
    return { text: `${errand.server} failed: ${cause}${sent ? `\n${UNSURE}` : ""}`, isError: true };
  } finally {
    // A server that misses this forgets the session by itself. Closing the client abandons the request.
    const giveUp = setTimeout(() => void client.close(), 2000);
    await transport.terminateSession().catch(() => {});
    clearTimeout(giveUp);
    await client.close();
  }
}

async function boundedFetch(url: string | URL, init: RequestInit | undefined, onExcess: () => void): Promise<Response> {
  const response = await fetch(url, { ...init, redirect: "error" });
  let bytes = 0;
  const counter = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, stream) {
      bytes += chunk.length;
      if (bytes <= MAX_ANSWER_BYTES) return stream.enqueue(chunk);
      stream.error(new Error(`its answer is over ${MAX_ANSWER_BYTES / 2 ** 20} MiB`));
      onExcess();
    },
  });
  return response.body ? new Response(response.body.pipeThrough(counter), response) : response;
}
