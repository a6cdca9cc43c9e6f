import { isLoopback } from "./loopback.ts";

/** Whether a phone can open a link to the brain, and what the owner should know before they try. */
export function onPhone(link: string): { opens: boolean; advice?: string } {
  const { hostname, protocol, port } = new URL(link);
  if (isLoopback(hostname) || hostname.endsWith(".localhost")) {
    const serve = `tailscale serve --bg ${port || (protocol === "https:" ? 443 : 80)}`;
    return {
      opens: false,
      advice:
        `A phone can't open ${hostname}. Give the brain an HTTPS address, for example with \`${serve}\`, and start it ` +
        "with FARHAND_PUBLIC_URL set to that. Or use Telegram, which needs no address: `farhand source pair telegram`.",
    };
  }
  if (protocol === "https:") return { opens: true };
  return {
    opens: true,
    advice:
      "This address is plain HTTP, so others on the network can read the sign-in, and a phone can't install the app or " +
      "get notifications. Give the brain an HTTPS address, and set FARHAND_PUBLIC_URL to it.",
  };
}
