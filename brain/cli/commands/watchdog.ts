import { existsSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { withQuery } from "../../../clients/typescript/client.ts";
import { patiently } from "../../../clients/typescript/patience.ts";
import { brainTrouble } from "../../../clients/typescript/probe.ts";
import type { IncidentView, ProposalView, QuestionView } from "../../../common/api/watchdog-views.ts";
import { printListing } from "../../../common/command-line.ts";
import { isLoopback } from "../../../common/loopback.ts";
import { Problem } from "../../../common/problem.ts";
import { visibleLine, visibleText } from "../../../common/visible.ts";
import { incidentViews, putQuestion, questionView } from "../../api/routes/watchdog-routes.ts";
import { alertOf } from "../../settings/alert.ts";
import { findEndpoint, ownEndpoint } from "../../settings/endpoint.ts";
import { databaseOf } from "../../settings/files.ts";
import { loadSettings } from "../../settings/load.ts";
import { openStore } from "../../store/store.ts";
import { findBrain, LOST } from "../client/connect.ts";
import { resolveId } from "../client/resolve-id.ts";

const POLL_MS = 250;

/** Opens the database directly if it is local and its brain is down, which is when the Watchdog is needed most. */
async function besideDownBrain() {
  const settings = loadSettings();
  const location = databaseOf(settings);
  const endpoint = findEndpoint(settings);
  const isOwn = endpoint.url === ownEndpoint(settings).url || isLoopback(new URL(endpoint.url).hostname);
  if (!isOwn || (location.engine === "sqlite" && !existsSync(location.path))) return undefined;
  if (!(await brainTrouble(() => endpoint, 0))) return undefined;
  console.error("The brain is down, so this goes by its database.");
  return openStore({ ...location, isGuest: true });
}

export async function ask(words: string[]): Promise<void> {
  const [store, client, text] = [await besideDownBrain(), findBrain(), words.join(" ")];
  try {
    let question = await (store?.transact((tx) => putQuestion(tx, text)) ??
      client.post<QuestionView>("/v1/watchdog/questions", { text }));
    const { id } = question;
    while (question.answer === undefined) {
      if (!question.watchdog.running)
        throw new Problem("The Watchdog has gone silent.", "Start it with `farhand watchdog`.");
      await sleep(POLL_MS);
      question = await (store
        ? questionView(store.db, id, store.now())
        : patiently(() => client.get<QuestionView>(`/v1/watchdog/questions/${id}`), {
            onLost: () => console.error(LOST),
          }));
    }
    console.log(visibleText(question.answer));
  } finally {
    await store?.close();
  }
}

export async function incidents({ json, limit }: { json?: boolean; limit: string }): Promise<void> {
  const store = await besideDownBrain();
  const items = await (store
    ? incidentViews(store.db, Number.parseInt(limit, 10) || 1).finally(store.close)
    : findBrain().list<IncidentView>(withQuery("/v1/incidents", { limit })));
  printListing(items, {
    json,
    empty: "There has been no incident.",
    columns: {
      OPENED: ({ openedAt }) => openedAt.slice(0, 16).replace("T", " "),
      KIND: ({ kind }) => kind,
      STATE: ({ state }) => state,
      REPAIRS: ({ repairs }) => repairs.join(", ") || "-",
      FINDING: ({ text }) => text,
    },
  });
}

export async function testAlert(): Promise<void> {
  const send = alertOf(loadSettings().values);
  if (!send)
    throw new Problem("The Watchdog has no direct way to alert you.", "Set watchdog.webhook or watchdog.command.");
  await send({ id: `test_${Date.now()}`, kind: "test", text: "This is a test of the Watchdog's alert." });
  console.log("Sent.");
}

export async function proposals({ json }: { json?: boolean }): Promise<void> {
  printListing(await findBrain().list<ProposalView>("/v1/proposals"), {
    json,
    empty: "The Watchdog has proposed nothing.",
    columns: {
      ID: ({ id }) => id,
      SETTING: ({ target }) => target,
      STATE: ({ state }) => state,
      VERSION: ({ version }) => String(version ?? "-"),
      WHY: ({ why }) => why,
    },
  });
}

const proposalPath = (id: string) => `/v1/proposals/${encodeURIComponent(id)}`;

export async function showProposal(given: string): Promise<void> {
  const client = findBrain();
  const id = await resolveId(client, "proposal", given);
  const { target, state, why, diff } = await client.get<ProposalView>(proposalPath(id));
  const next =
    state === "open" ? `\n\nRun \`farhand proposal approve ${id}\` or \`farhand proposal reject ${id}\`.` : "";
  console.log(`${id} (${state}): ${visibleLine(why)}\n\n--- ${target}\n+++ ${target}\n${visibleText(diff)}${next}`);
}

export async function decide(given: string, decision: string): Promise<void> {
  const client = findBrain();
  const id = await resolveId(client, "proposal", given);
  const { target, state, version } = await client.post<ProposalView>(proposalPath(id), { decision });
  if (state === "applied")
    console.log(`Version ${version} of ${target} is in force. \`farhand proposal rollback ${id}\` takes it back.`);
  else console.log(state === "rejected" ? "Rejected." : `${target} is as it was before version ${version}.`);
}
