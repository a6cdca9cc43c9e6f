import type { TokenView } from "../../../common/api/views.ts";
import { printListing } from "../../../common/command-line.ts";
import { findBrain } from "../client/connect.ts";

export async function create(name: string, { scope }: Partial<Pick<TokenView, "scope">>): Promise<void> {
  const { token } = await findBrain().post<{ token: string }>("/v1/tokens", { name, scope });
  console.log(token);
  console.error("\nIt is never shown again. Give it to `farhand login URL`, or set FARHAND_TOKEN to it.");
}

export async function list({ json }: { json?: boolean }): Promise<void> {
  printListing(await findBrain().list<TokenView>("/v1/tokens"), {
    json,
    empty: "There is only the owner's token. Make another with `farhand token create NAME`.",
    columns: {
      NAME: ({ name }) => name,
      SCOPE: ({ scope }) => scope,
      CREATED: ({ createdAt }) => new Date(createdAt).toLocaleString(),
      "LAST USED": ({ usedAt }) => (usedAt ? new Date(usedAt).toLocaleString() : "never"),
    },
  });
}

export async function revoke(name: string): Promise<void> {
  await findBrain().delete(`/v1/tokens/${encodeURIComponent(name)}`);
  console.log(`Revoked ${name}. Machines that were paired with its invites stay paired: see \`farhand machines\`.`);
}
