import { z } from "zod";
import { InviteStateView, InviteView, isoTime, MachineView } from "../../../common/api/views.ts";
import { readInstaller } from "../../machines/daemon-package.ts";
import { installLine } from "../../machines/install-line.ts";
import { revokeMachine } from "../../machines/jobs.ts";
import { infoOf, listMachines, type Machine, machineNamed } from "../../machines/machines.ts";
import { createInvite, stateOfInvite } from "../../machines/pairing.ts";
import { pageOf } from "../http/paging.ts";
import { defineRoute } from "../http/route.ts";

function machineView(machine: Machine): MachineView {
  const { platform, hostname, workspaces, sandbox, secrets, paused, allowsUnconfined } = infoOf(machine);
  const { name, linkId, presenceAt, release } = machine;
  return {
    name,
    online: linkId !== null,
    since: isoTime(presenceAt),
    version: release ?? undefined,
    platform: platform || undefined,
    hostname: hostname || undefined,
    workspaces,
    sandbox: sandbox || undefined,
    secrets: secrets.map(({ name, hosts }) => ({ name, hosts })),
    paused,
    policyProblem: machine.policyProblem ?? undefined,
    needsUpgrade: machine.needsUpgrade === 1,
    allowsUnconfined,
  };
}

export const machineRoutes = [
  defineRoute({
    method: "post",
    path: "/v1/invites",
    id: "createInvite",
    summary: "Make an invite that pairs one machine within ten minutes.",
    body: z.strictObject({}),
    answer: InviteView,
    async handle({ change, authority, publicAddresses }) {
      const where = publicAddresses();
      const { id, invite, expiresAt } = await change((tx) => createInvite(tx, authority, where));
      const install = installLine(await readInstaller(), invite, where);
      return { id, invite, install, expiresAt: isoTime(expiresAt), ...where };
    },
  }),

  defineRoute({
    method: "get",
    path: "/v1/invites/{id}",
    id: "getInviteState",
    openTo: ["read"],
    summary: "Learn whether an invite can still be used.",
    answer: InviteStateView,
    handle: ({ store, params }) => stateOfInvite(store.db, params.id, store.now()),
  }),

  defineRoute({
    method: "get",
    path: "/v1/machines",
    id: "listMachines",
    openTo: ["read"],
    summary: "List the paired machines.",
    answer: pageOf(MachineView),
    handle: async ({ store }) => ({ items: (await listMachines(store.db)).map(machineView) }),
  }),

  defineRoute({
    method: "delete",
    path: "/v1/machines/{name}",
    id: "revokeMachine",
    summary: "Revoke a machine: cut its link for good, and end its jobs and tasks.",
    answer: z.object({ name: z.string() }),
    async handle({ store, params: { name } }) {
      await store.transact(async (tx) => revokeMachine(tx, await machineNamed(tx.db, name)));
      return { name };
    },
  }),
];
