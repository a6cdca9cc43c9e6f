import type { LinkView } from "../../api/dashboard-routes.ts";
import { connect } from "../client/client.ts";

export async function dashboard({ signOut }: { signOut?: boolean }): Promise<void> {
  if (signOut) {
    await connect().post("/v1/sign-out");
    console.log("Every browser is signed out.");
    return;
  }
  console.log((await connect().post<LinkView>("/v1/sign-in-links")).url);
  console.error("\nIt signs one browser in, within an hour.");
}
