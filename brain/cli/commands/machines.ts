import type { InviteView, MachineView } from "../../../common/api/views.ts";
import { printListing } from "../../../common/command-line.ts";
import { isLoopback } from "../../../common/loopback.ts";
import { visibleLine } from "../../../common/visible.ts";
import { findBrain, findBrainAsOwner } from "../client/connect.ts";

export async function machines({ json }: { json?: boolean }): Promise<void> {
  const listed = await findBrain().list<MachineView>("/v1/machines");
  printListing(listed, {
    json,
    empty: "No machine is paired. Start with `farhand machine invite`.",
    columns: {
      NAME: ({ name }) => name,
      STATE: ({ online, since, paused, policyProblem, needsUpgrade }) =>
        (online ? "online" : `offline since ${new Date(since).toLocaleString()}`) +
        (paused ? ", paused" : "") +
        (policyProblem ? ", broken policy" : "") +
        (needsUpgrade ? ", too old for tasks" : ""),
      SANDBOX: ({ sandbox }) => sandbox ?? "",
      SECRETS: ({ secrets }) =>
        secrets.map(({ name, hosts }) => (hosts.length > 0 ? `${name}(${hosts.join(",")})` : name)).join(" "),
      VERSION: ({ version }) => version ?? "",
      WORKSPACES: ({ workspaces }) => workspaces.join(", "),
    },
  });
  for (const { name, policyProblem } of json ? [] : listed) {
    if (policyProblem)
      console.log(`\nNew jobs on ${name} wait until its policy is corrected. ${visibleLine(policyProblem)}`);
  }
}

export async function invite(): Promise<void> {
  const { invite, install, addresses, url } = await findBrainAsOwner().post<InviteView>("/v1/invites");
  console.log(invite);
  console.error(`
It pairs one machine, within ten minutes. On a machine with only Node 20.19 or later, paste this line into sh, zsh or
PowerShell. It installs this brain's daemon as a service. It asks for a folder, unless you add --workspace DIR.

${install}

That runs code from this brain. On a machine that has farhand-daemon already, this runs none:

  farhand-daemon pair INVITE --name laptop --workspace ~/code --install`);
  const hosts = [...addresses.map((address) => address.replace(/:\d+$/, "")), new URL(url).hostname];
  if (hosts.every(isLoopback)) {
    console.error(`
Only this computer can reach the brain, at ${addresses.join(", ")}. To pair another, start the brain with
--grpc 0.0.0.0:7421 (behind NAT, set FARHAND_PUBLIC_GRPC too), or behind a reverse proxy with FARHAND_PUBLIC_URL.
Then make a new invite.`);
  }
}

export async function revoke(name: string): Promise<void> {
  await findBrain().delete(`/v1/machines/${encodeURIComponent(name)}`);
  console.log(`Revoked ${name}. It needs a new invite to connect again.`);
}
