import type { LinkView } from "../../../common/api/dashboard-views.ts";
import type { BrowserView } from "../../../common/api/phone-views.ts";
import { printListing } from "../../../common/command-line.ts";
import { onPhone } from "../../../common/phone-link.ts";
import { findBrain } from "../client/connect.ts";
import { printQrCode } from "../client/qr-code.ts";

export async function dashboard({ signOut }: { signOut?: true | string }): Promise<void> {
  if (signOut === true) {
    await findBrain().post("/v1/sign-out");
    return console.log("Every browser is signed out.");
  }
  // An empty id, as from an unset variable, must not make a link.
  if (signOut !== undefined) {
    await findBrain().delete(`/v1/browsers/${encodeURIComponent(signOut || " ")}`);
    return console.log(`Signed out ${signOut}, and any browser that it had signed in.`);
  }
  const { url } = await findBrain().post<LinkView>("/v1/sign-in-links");
  const { opens, advice } = onPhone(url);
  console.log(url);
  if (opens) printQrCode(url);
  console.error(`\nIt signs one browser in, within an hour.${advice ? `\n\n${advice}` : ""}`);
}

export async function browsers({ json }: { json?: boolean }): Promise<void> {
  printListing(await findBrain().list<BrowserView>("/v1/browsers"), {
    json,
    empty: "No browser is signed in. `farhand dashboard` makes a link.",
    columns: {
      ID: ({ id }) => id,
      BROWSER: ({ name }) => name,
      "LAST USED": ({ usedAt }) => (usedAt ? new Date(usedAt).toLocaleString() : "unknown"),
      UNTIL: ({ expiresAt }) => new Date(expiresAt).toLocaleDateString(),
      "SIGNED IN BY": ({ parent, token }) => parent ?? (token ? `token ${token}` : "the owner's token"),
      NOTIFICATIONS: ({ hasPush, pushFailure }) => pushFailure ?? (hasPush ? "on" : "off"),
    },
  });
}
