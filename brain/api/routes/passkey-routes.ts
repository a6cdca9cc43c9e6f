import { z } from "zod";
import { NewPasskey, PasskeyView } from "../../../common/api/approval-views.ts";
import { isoTime } from "../../../common/api/views.ts";
import { infoOf, listMachines } from "../../machines/machines.ts";
import { addPasskey, forgetPasskey, listPasskeys, type Passkey } from "../../machines/passkeys.ts";
import type { Db } from "../../store/store.ts";
import { pageOf } from "../http/paging.ts";
import { defineRoute } from "../http/route.ts";

async function viewsOf(db: Db, passkeys: Passkey[]): Promise<PasskeyView[]> {
  if (passkeys.length === 0) return [];
  const machines = (await listMachines(db)).map((machine) => ({ ...machine, codes: infoOf(machine).passkeyCodes }));
  return passkeys.map(({ code, name, credentialId, origin, createdAt }) => ({
    ...{ code, name, credentialId, origin },
    createdAt: isoTime(createdAt),
    machines: machines.filter(({ codes }) => codes.includes(code)).map((machine) => machine.name),
  }));
}

export const passkeyRoutes = [
  defineRoute({
    method: "get",
    path: "/v1/passkeys",
    id: "listPasskeys",
    openTo: ["read"],
    summary: "List the passkeys that were made in the dashboard, and the machines that trust each.",
    answer: pageOf(PasskeyView),
    handle: async ({ store: { db } }) => ({ items: await viewsOf(db, await listPasskeys(db)) }),
  }),

  defineRoute({
    method: "post",
    path: "/v1/passkeys",
    id: "createPasskey",
    summary: "Store a passkey's public key. A machine trusts it only after `farhand-daemon passkey add CODE` there.",
    body: NewPasskey,
    answer: z.object({ code: z.string() }),
    handle: ({ change, body }) => change(async (tx) => ({ code: (await addPasskey(tx, body)).code })),
  }),

  defineRoute({
    method: "delete",
    path: "/v1/passkeys/{code}",
    id: "deletePasskey",
    summary: "Stop passing on a passkey's answers. Machines trust it until `farhand-daemon passkey remove` there.",
    answer: z.object({ code: z.string() }),
    async handle({ store, params: { code } }) {
      await store.transact((tx) => forgetPasskey(tx, code));
      return { code };
    },
  }),
];
