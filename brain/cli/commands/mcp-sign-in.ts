import { createServer } from "node:http";
import { createInterface } from "node:readline";
import type { BegunSignInView, RemoteServerView, SignedInView, SignedOutView } from "../../../common/api/mcp-views.ts";
import { printListing } from "../../../common/command-line.ts";
import { isLoopback } from "../../../common/loopback.ts";
import { messageOf, Problem } from "../../../common/problem.ts";
import { findBrain } from "../client/connect.ts";

const SIGN_IN_WORDS = { token: "by token_env", signed_in: "signed in", needed: "needed", none: "not signed in" };

const pathOf = (name: string) => `/v1/mcp-servers/${encodeURIComponent(name)}`;

export async function list({ json }: { json?: boolean }): Promise<void> {
  printListing(await findBrain().list<RemoteServerView>("/v1/mcp-servers"), {
    json,
    empty: "There are no remote MCP servers. Add [mcp.NAME] with a url to the brain's farhand.toml.",
    columns: { NAME: ({ name }) => name, HOST: ({ host }) => host, "SIGN-IN": ({ signIn }) => SIGN_IN_WORDS[signIn] },
  });
}

export async function login(name: string): Promise<void> {
  const brain = findBrain();
  const begun = await brain.post<BegunSignInView>(`${pathOf(name)}/sign-in`);
  const redirectedTo = await awaitRedirect(begun, () => {
    console.error(`To sign in to ${name}, open this in a browser:\n`);
    console.log(begun.url);
    console.error("\nIf the browser ends on a page that doesn't load, paste that page's address here.");
  });
  const { refreshes } = await brain.post<SignedInView>(`${pathOf(name)}/sign-in/finish`, { redirectedTo });
  const caveat = refreshes ? "" : " It gave no refresh token, so you will be asked again when this sign-in expires.";
  console.log(`Signed in to ${name}.${caveat}`);
}

/** Waits for the provider's redirect URL. It arrives at a loopback listener, or is pasted from another computer. */
async function awaitRedirect({ url, redirectUrl, expiresInSeconds }: BegunSignInView, invite: () => void) {
  const state = new URL(url).searchParams.get("state");
  const isOurs = (address: string) => URL.canParse(address) && new URL(address).searchParams.get("state") === state;
  const { protocol, hostname, port, origin } = new URL(redirectUrl);
  const listener = createServer();
  const lines = createInterface({ input: process.stdin });
  let timer: NodeJS.Timeout | undefined;
  try {
    return await new Promise<string>((resolve, reject) => {
      const giveUp = (cause: string) => reject(new Problem(cause, "Run the command again."));
      timer = setTimeout(
        () => giveUp(`Nobody signed in within ${expiresInSeconds / 60} minutes.`),
        expiresInSeconds * 1000,
      );

      // Either the listener or pasting is enough, so give up only when both have closed.
      let waysIn = 2;
      const closeOneWay = () =>
        --waysIn === 0 && giveUp("No address was pasted, and the browser can't reach this command.");
      lines.on("close", closeOneWay).on("line", (line) => {
        if (isOurs(line.trim())) resolve(line.trim());
        else console.error(`That isn't the address. It starts with ${redirectUrl} and comes from this sign-in.`);
      });
      listener.on("request", (request, response) => {
        const address = origin + request.url;
        if (!isOurs(address)) return void response.writeHead(404).end();
        response
          .setHeader("content-type", "text/plain")
          .end("You can close this page. The terminal has the result.\n", () => resolve(address));
      });
      const pasteOnly = () => {
        invite();
        closeOneWay();
      };
      listener.on("error", (error) => {
        console.error(`Can't listen for the browser: ${messageOf(error)}`);
        pasteOnly();
      });
      if (protocol !== "http:" || !isLoopback(hostname)) return pasteOnly();
      listener.listen(Number(port || 80), hostname.replace(/^\[|\]$/g, ""), invite);
    });
  } finally {
    clearTimeout(timer);
    lines.close();
    process.stdin.destroy();
    listener.close().closeAllConnections();
  }
}

export async function logout(name: string): Promise<void> {
  const { wasSignedIn, revoked } = await findBrain().post<SignedOutView>(`${pathOf(name)}/sign-out`);
  if (!wasSignedIn) console.log(`You weren't signed in to ${name}.`);
  else if (revoked) console.log(`Signed out of ${name}, and its provider has revoked the sign-in.`);
  else
    console.log(`Signed out of ${name}. Its provider didn't revoke the sign-in: remove Farhand in your account there.`);
}
