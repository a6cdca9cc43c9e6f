import { z } from "zod";
import { LinkView } from "../../../common/api/dashboard-views.ts";
import {
  CheckView,
  type HookRefusal,
  RefusedHookView,
  SourceView,
  TrialView,
  TriggerView,
} from "../../../common/api/trigger-views.ts";
import { isoTime, optionalTime } from "../../../common/api/views.ts";
import { messageOf } from "../../../common/problem.ts";
import { rulesOf, SourceSettings } from "../../connectors/settings.ts";
import { checkSource } from "../../connectors/sources.ts";
import { POLICY, textInForce } from "../../memory/tuning.ts";
import { textOf } from "../../sessions/events.ts";
import { ROUTER_SESSION } from "../../sessions/sessions.ts";
import { checked } from "../../store/checked.ts";
import { Rejection } from "../../store/rejection.ts";
import { policyTrial } from "../../triggers/candidates.ts";
import { SUSPICIONS, triggerRows, tryRules } from "../../triggers/hindsight.ts";
import { newPairingCode, offerCode, unpairAccounts } from "../../triggers/paired-accounts.ts";
import { forgetRefusals, listRefusals, NO_SOURCE } from "../../triggers/refused-hooks.ts";
import { troubleOfSource } from "../../triggers/source-health.ts";
import type { Trigger } from "../../triggers/triggers.ts";
import { requireOwner } from "../auth/tokens.ts";
import { asRejection } from "../http/failure.ts";
import { pageOf, paging, toPage } from "../http/paging.ts";
import { defineRoute } from "../http/route.ts";

function viewOf({ id, source, threadId, sender, trust, text, route, outcome, why, receivedAt }: Trigger): TriggerView {
  return { id, source, thread: threadId, sender, trust, text, route, outcome, why, receivedAt: isoTime(receivedAt) };
}

const REFUSALS: Record<HookRefusal, string> = {
  unknown: "No hook with a secret is set up at that address. Check the name after /v1/hooks/ against farhand.toml.",
  unsigned: "There was no X-Hub-Signature-256 header. Give the sender this hook's secret.",
  signature:
    "The signature was wrong. Check that the sender has the same secret, and signs the exact bytes of the body.",
  size: "The body was over 5 MiB.",
  body: "The body couldn't be used.",
  busy: "Too many messages were waiting for the Router. Send it again later.",
};

export const triggerRoutes = [
  defineRoute({
    method: "get",
    path: "/v1/triggers",
    id: "listTriggers",
    openTo: ["read"],
    summary: "List what came in, newest first, with what became of it and why.",
    query: z.object({
      ...paging,
      source: z.string().optional(),
      thread: z.string().optional(),
      suspect: z.enum(SUSPICIONS).optional().describe("Only those that were probably let in, or left out, by mistake."),
    }),
    answer: pageOf(TriggerView),
    async handle({ store: { db }, query: { limit, after, source, thread, suspect } }) {
      let query = triggerRows(db, suspect);
      if (source) query = query.where("source", "=", source);
      if (thread) query = query.where("threadId", "=", thread);
      const [time = "", id = ""] = after?.split(":") ?? [];
      if (after)
        query = query.where((row) =>
          row(row.refTuple("receivedAt", "id"), "<", row.tuple(Number.parseInt(time, 10) || 0, id)),
        );
      return toPage(await query.limit(limit + 1).execute(), limit, viewOf, (row) => `${row.receivedAt}:${row.id}`);
    },
  }),

  defineRoute({
    method: "post",
    path: "/v1/triggers/trial",
    id: "tryTriggerRules",
    summary: "Try changed rules on past triggers. Nothing is acted on. A policy that differs costs one model call.",
    body: z.strictObject({
      sources: z.looseObject({}).optional().describe("As [sources] in farhand.toml."),
      policy: z.string().max(10_000).optional(),
    }),
    answer: TrialView,
    async handle({ store: { db }, agent, signal, body: { sources, policy } }) {
      const { tried, changes } = await tryRules(db, rulesOf(checked(SourceSettings, sources ?? {}, "body.sources")));
      const trial = policy && policy !== (await textInForce(db, POLICY)) ? await policyTrial(db, policy) : undefined;
      if (trial) {
        if (typeof agent === "string") throw new Rejection("conflict", agent);
        const { model } = await agent.roleOf(db, { id: ROUTER_SESSION, role: "router" });
        const reply = await model(trial.request, signal, { session: ROUTER_SESSION, purpose: "trial" }).catch(
          asRejection,
        );
        changes.push(...trial.changesIn(textOf(reply)));
      }
      return {
        tried: Math.max(tried, trial?.tried ?? 0),
        items: changes.map(({ trigger, ...change }) => ({ ...viewOf(trigger), ...change })),
      };
    },
  }),

  defineRoute({
    method: "get",
    path: "/v1/sources",
    id: "listSources",
    openTo: ["read"],
    summary: "List the sources, with the trouble of any that is down.",
    answer: pageOf(SourceView),
    async handle({ store: { db }, sources }) {
      const viewOf = async ({ name }: { name: string }) => {
        const trouble = await troubleOfSource(db, name);
        return { name, trouble: trouble?.cause, since: optionalTime(trouble?.since ?? null) };
      };
      return { items: await Promise.all(sources.map(viewOf)) };
    },
  }),

  defineRoute({
    method: "get",
    path: "/v1/refused-hooks",
    id: "listRefusedHooks",
    openTo: ["read"],
    summary: "Count the webhook requests that were refused, for each source and reason. The latest come first.",
    answer: pageOf(RefusedHookView),
    handle: async ({ store }) => ({
      items: (await listRefusals(store.db)).map(({ source, reason, detail, count, at }) => ({
        source: source === NO_SOURCE ? undefined : source,
        reason,
        why: detail ? `${REFUSALS[reason]} The last one: ${detail}` : REFUSALS[reason],
        count,
        lastAt: isoTime(at),
      })),
    }),
  }),

  defineRoute({
    method: "delete",
    path: "/v1/refused-hooks",
    id: "clearRefusedHooks",
    summary: "Start the counts of refused webhook requests again from zero.",
    answer: z.object({}),
    async handle({ store }) {
      await store.transact(forgetRefusals);
      return {};
    },
  }),

  defineRoute({
    method: "post",
    path: "/v1/sources/check",
    id: "checkSources",
    summary: "Test the credentials of every source, or of one.",
    body: z.strictObject({ name: z.string().optional() }),
    answer: pageOf(CheckView),
    async handle({ sources, body }) {
      const chosen = sources.filter(({ name }) => (body.name ?? name) === name);
      return {
        items: await Promise.all(
          chosen.map(async ({ name, connector, port }) => checkSource(name, connector, await port.timeZone())),
        ),
      };
    },
  }),

  defineRoute({
    method: "post",
    path: "/v1/sources/{name}/pairing-links",
    id: "createPairingLink",
    summary: "Make a link that pairs one chat account as the owner's, within ten minutes. It takes the owner's token.",
    body: z.strictObject({}),
    answer: LinkView,
    async handle({ store, sources, caller, params: { name } }) {
      requireOwner(caller, "pair an account");
      const connector = sources.find((source) => source.name === name)?.connector;
      if (!connector?.pairingLink) {
        const remedy = "Add [sources.telegram] to farhand.toml, start the brain again, and pair telegram.";
        throw new Rejection("not_found", `The brain has no source "${name}" that pairs by a code. ${remedy}`);
      }
      const code = newPairingCode();
      const url = await connector.pairingLink(code).catch((error) => {
        throw new Rejection("conflict", messageOf(error));
      });
      return { url, expiresAt: isoTime(await store.transact((tx) => offerCode(tx, name, code))) };
    },
  }),

  defineRoute({
    method: "delete",
    path: "/v1/sources/{name}/accounts",
    id: "unpairAccounts",
    summary: "Unpair every account that was paired at a source. Nothing more is posted to their chats.",
    answer: z.object({ accounts: z.array(z.string()) }),
    async handle({ store, params: { name } }) {
      const accounts = await store.transact((tx) => unpairAccounts(tx, name));
      return { accounts: accounts.map(({ sender }) => sender) };
    },
  }),
];
