import { Problem } from "../../common/problem.ts";

const ADDRESS = /^(?:\[([\da-f:.]+)\]|([\w.-]+)):(\d{1,5})$/i;

export function parseAddress(address: string): { host: string; port: number } {
  const [, ipv6, name, digits] = ADDRESS.exec(address) ?? [];
  const host = ipv6 ?? name;
  const port = Number(digits);
  if (host && port >= 1 && port <= 65535) return { host, port };
  throw new Problem(`"${address}" is not a brain's address.`, "Give it as HOST:PORT, such as brain.example.com:7421.");
}

const HOPS: [RegExp, string][] = [
  [/ENOTFOUND|EAI_AGAIN|name resolution/i, "DNS doesn't know that name"],
  [/ECONNREFUSED/, "nothing is listening there (connection refused)"],
  [/E(HOST|NET)UNREACH/, "the network has no route to it"],
  [/not yet valid|has expired/i, "TLS finds its certificate out of date, so check the clocks of both machines"],
  [
    /self.signed|unable to (verify|get)|signature failure|altnames/i,
    "its identity is wrong: the certificate isn't from the CA that this machine paired with. If the brain was set up afresh, pair again with `farhand-daemon pair INVITE --replace`",
  ],
  [
    /wrong version number|packet length too long/i,
    "what answers there doesn't speak TLS, so it isn't a brain's gRPC port",
  ],
  [/before secure TLS/i, "the connection was closed during the TLS handshake"],
];

/** Names the hop at which a connection failed, in words that stay the same from one attempt to the next. */
export function explainFailure(message: string): string {
  const known = HOPS.find(([pattern]) => pattern.test(message));
  return (
    known?.[1] ??
    message
      .replace(/\s*(\(\d{4}-.*?Z\)|Resolution note:.*)/g, "")
      .replace(/\.$/, "")
      .slice(0, 300)
  );
}
