/**
 * Errands are web searches and calls to remote MCP servers, which the brain makes itself. Like a job, each is made at
 * most once.
 */
import type { CallRef } from "../../sessions/events.ts";
import { newId } from "../../store/ids.ts";
import { type Pump, startSideBySide } from "../../store/pump.ts";
import type { Store, Tx } from "../../store/store.ts";
import type { Row } from "../../store/tables.ts";
import type { RemoteAnswer } from "../mcp/remote-call.ts";
import type { RemoteServer } from "../mcp/remote-server.ts";
import { askForSignIn } from "../mcp/sign-in-state.ts";
import { withPluginServers } from "../plugins/remote-servers.ts";
import type { SearchEngine } from "../web/search-settings.ts";
import { logAnswer } from "./answers.ts";
import { UNSURE } from "./mcp-answers.ts";
import type { McpRequest } from "./reader.ts";

const AT_ONCE = 16;

export type RemoteServers = Map<string, RemoteServer>;

type Request = McpRequest | { method: "search"; query: string };

/** A search has no `server`. */
export async function addErrand(tx: Tx, taskId: string, call: CallRef, server: string, request: Request) {
  const row = { id: newId("call"), taskId, replySeq: call.reply, callIndex: call.index, server, createdAt: tx.now };
  await tx.db
    .insertInto("errands")
    .values({ ...row, request: JSON.stringify(request) })
    .execute();
  tx.hint("errands");
}

export function startErrands(store: Store, servers: RemoteServers, search?: SearchEngine): Pump {
  return startSideBySide(store, {
    name: "search the web and call MCP servers",
    hint: "errands",
    atOnce: AT_ONCE,
    due: () =>
      store.db
        .selectFrom("errands")
        .innerJoin("tasks", "tasks.id", "taskId")
        .selectAll("errands")
        .select("machineId")
        .orderBy("errands.createdAt")
        .orderBy("callIndex")
        .execute(),
    async work(errand, signal) {
      const claim = (tx: Tx) =>
        tx.db
          .updateTable("errands")
          .set({ begun: 1 })
          .where("id", "=", errand.id)
          .where("begun", "=", errand.begun)
          .returning("id")
          .executeTakeFirst();
      if (!(await store.transactOn(errand.machineId, claim))) return;
      const server = errand.server ? (await withPluginServers(store.db, servers)).get(errand.server) : undefined;
      const { challenge, ...answer } = await run(store, errand, { server, search }, signal);
      await store.transactOn(errand.machineId, async (tx) => {
        const isOpen = await tx.db.deleteFrom("errands").where("id", "=", errand.id).returning("id").executeTakeFirst();
        if (!isOpen) return;
        if (server && challenge) await askForSignIn(tx, server, errand.taskId, challenge);
        await logAnswer(tx, errand, async () => answer);
      });
    },
  });
}

async function run(
  store: Store,
  errand: Row<"errands">,
  { server, search }: { server: RemoteServer | undefined; search: SearchEngine | undefined },
  signal: AbortSignal,
): Promise<RemoteAnswer> {
  const request: Request = JSON.parse(errand.request);
  if (request.method === "search") {
    if (errand.begun || !search) return { text: "The brain restarted during the search. Search again.", isError: true };
    const { searchWeb } = await import("../web/search.ts");
    return searchWeb(search, request.query, signal);
  }
  if (errand.begun) return { text: `The brain restarted before the server answered. ${UNSURE}`, isError: true };
  if (!server) return { text: `The server ${errand.server} is no longer configured.`, isError: true };
  const { callRemote } = await import("../mcp/remote-call.ts");
  return callRemote(store, server, request, signal);
}
