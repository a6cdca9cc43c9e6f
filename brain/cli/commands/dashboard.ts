import type { LinkView } from "../../../common/api/dashboard-views.ts";
import { findBrain } from "../client/connect.ts";

export async function dashboard({ signOut }: { signOut?: boolean }): Promise<void> {
  if (signOut) {
    await findBrain().post("/v1/sign-out");
    console.log("Every browser is signed out.");
    return;
  }
  console.log((await findBrain().post<LinkView>("/v1/sign-in-links")).url);
  console.error("\nIt signs one browser in, within an hour.");
}
