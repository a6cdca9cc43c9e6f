import { createHash, generateKeyPairSync, X509Certificate } from "node:crypto";
import { connect, type DetailedPeerCertificate } from "node:tls";
import type { Invite } from "../../common/gen/farhand/v1/link_pb.ts";
import { BRAIN_SERVER_NAME, linkService } from "../../common/grpc.ts";
import { messageOf, Problem } from "../../common/problem.ts";
import { LINK_VERSIONS } from "../../common/versions.ts";
import { explainFailure, parseAddress } from "./address.ts";
import { certificateFits } from "./certificate.ts";
import { callBrain, detailsOf } from "./client.ts";
import type { Identity } from "./identity.ts";

const PROBE_TIMEOUT_MS = 4000;
const MAX_ADDRESSES = 16;
const MAX_CHAIN_LENGTH = 5;

/** Trades the invite for an identity. The secret goes only to a server that holds a certificate from the invite's CA. */
export async function pairWithBrain(invite: Invite, name: string): Promise<Identity> {
  const addresses = invite.addresses.slice(0, MAX_ADDRESSES);
  for (const address of addresses) parseAddress(address);
  const brain = await findBrain(addresses, invite.caFingerprint);
  const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const { certificatePem } = await callBrain(brain, linkService.pair, {
    versions: LINK_VERSIONS,
    secret: invite.secret,
    name,
    publicKey: publicKey.export({ type: "spki", format: "der" }),
  }).catch((error) => {
    throw new Problem(`Can't pair with ${brain.address}: ${detailsOf(error)}`);
  });
  const identity = {
    name,
    keyPem: privateKey.export({ type: "pkcs8", format: "pem" }).toString(),
    certificatePem,
    caPem: brain.caPem,
    addresses: [...new Set([brain.address, ...addresses])],
    url: invite.url,
    revoked: false,
  };
  if (certificateFits(identity)) return identity;
  throw new Problem(
    `Can't pair with ${brain.address}: it answered with a certificate that doesn't fit this machine's key.`,
    "Look at the brain's log, then try a new invite.",
  );
}

async function findBrain(addresses: string[], fingerprint: Uint8Array): Promise<{ address: string; caPem: string }> {
  const failures: string[] = [];
  for (const address of addresses) {
    try {
      return { address, caPem: await fetchCa(address, fingerprint) };
    } catch (error) {
      failures.push(`Can't pair with ${address}: ${explainFailure(messageOf(error))}.`);
    }
  }
  throw new Problem(
    failures.join("\n") || "The invite holds no address.",
    "The invite is still unused. Check that the brain is running, and that its FARHAND_GRPC and FARHAND_PUBLIC_GRPC give an address that this machine can reach.",
  );
}

/** Nothing is trusted or sent on this connection: it only picks the CA out of the chain that the server shows. */
function fetchCa(address: string, fingerprint: Uint8Array): Promise<string> {
  const socket = connect({
    ...parseAddress(address),
    servername: BRAIN_SERVER_NAME,
    ALPNProtocols: ["h2"],
    rejectUnauthorized: false,
  });
  const timer = setTimeout(
    () => socket.destroy(new Error(`no answer within ${PROBE_TIMEOUT_MS / 1000} s; a firewall may be in the way`)),
    PROBE_TIMEOUT_MS,
  );
  return new Promise<string>((resolve, reject) => {
    socket.on("error", reject).on("secureConnect", () => {
      const ca = chainOf(socket.getPeerCertificate(true)).find((der) =>
        createHash("sha256").update(der).digest().equals(fingerprint),
      );
      if (ca) resolve(new X509Certificate(ca).toString());
      else reject(new Error("its identity is wrong: it is another brain, or a proxy that ends TLS"));
    });
  }).finally(() => {
    clearTimeout(timer);
    socket.destroy();
  });
}

function chainOf(leaf: DetailedPeerCertificate): Buffer[] {
  const chain: Buffer[] = [];
  for (let link = leaf; link?.raw && chain.length < MAX_CHAIN_LENGTH; link = link.issuerCertificate)
    chain.push(link.raw);
  return chain;
}
