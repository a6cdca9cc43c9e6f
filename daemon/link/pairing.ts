import { createHash, generateKeyPairSync, X509Certificate } from "node:crypto";
import type { DetailedPeerCertificate } from "node:tls";
import type { Invite } from "../../common/gen/farhand/v1/link_pb.ts";
import { linkService } from "../../common/grpc.ts";
import { messageOf, Problem } from "../../common/problem.ts";
import { LINK_VERSIONS } from "../../common/versions.ts";
import { parseAddress } from "./address.ts";
import { certificateFits } from "./certificate.ts";
import { callBrain, describeFailures } from "./client.ts";
import { dial } from "./dial.ts";
import { addressesOf, type Identity } from "./identity.ts";
import { race } from "./race.ts";

const MAX_ADDRESSES = 16;
const MAX_CHAIN_LENGTH = 5;

/** Trades the invite for an identity. The secret goes only to a server that holds a certificate from the invite's CA. */
export async function pairWithBrain(invite: Invite, name: string, anyCertificate?: boolean): Promise<Identity> {
  const brain = await findBrain(invite, anyCertificate);
  const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const { response } = await callBrain([brain.address], brain, linkService.pair, {
    versions: LINK_VERSIONS,
    secret: invite.secret,
    name,
    publicKey: publicKey.export({ type: "spki", format: "der" }),
  }).catch((error) => {
    throw new Problem(`Can't pair with ${brain.address}: ${messageOf(error)}`);
  });
  const identity = {
    name,
    keyPem: privateKey.export({ type: "pkcs8", format: "pem" }).toString(),
    certificatePem: response.certificatePem,
    caPem: brain.caPem,
    addresses: brain.addresses,
    url: invite.url,
    anyCertificate,
    revoked: false,
  };
  if (certificateFits(identity)) return identity;
  throw new Problem(
    `Can't pair with ${brain.address}: it answered with a certificate that doesn't fit this machine's key.`,
    "Look at the brain's log, then try a new invite.",
  );
}

/** `address` is the one that answered, which also comes first in `addresses`. */
export async function findBrain(invite: Invite, anyCertificate?: boolean) {
  const addresses = addressesOf({ ...invite, addresses: invite.addresses.slice(0, MAX_ADDRESSES) });
  for (const address of addresses) parseAddress(address);
  const found = await race(addresses, (address, signal) =>
    fetchCa(address, invite.caFingerprint, anyCertificate, signal),
  );
  if (Array.isArray(found)) {
    throw new Problem(
      describeFailures("pair with", found) || "The invite holds no address.",
      "The invite is still unused. Check that the brain is running, and that its FARHAND_PUBLIC_GRPC or FARHAND_PUBLIC_URL gives an address that this machine can reach.",
    );
  }
  found.close();
  const { address, value: caPem } = found;
  return { address, addresses: [...new Set([address, ...addresses])], caPem, anyCertificate };
}

/** Picks the CA out of the server's certificate chain. Nothing is trusted or sent on this connection. */
async function fetchCa(
  address: string,
  fingerprint: Uint8Array,
  anyCertificate: boolean | undefined,
  signal: AbortSignal,
): Promise<string> {
  const socket = await dial(address, { rejectUnauthorized: false, anyCertificate }, signal);
  const isWanted = (der: Buffer) => createHash("sha256").update(der).digest().equals(fingerprint);
  const ca = chainOf(socket.getPeerCertificate(true)).find(isWanted);
  if (!ca) throw new Error("its identity is wrong: it is another brain, or a proxy that ends TLS");
  return new X509Certificate(ca).toString();
}

function chainOf(leaf: DetailedPeerCertificate): Buffer[] {
  const chain: Buffer[] = [];
  for (let link = leaf; link?.raw && chain.length < MAX_CHAIN_LENGTH; link = link.issuerCertificate)
    chain.push(link.raw);
  return chain;
}
