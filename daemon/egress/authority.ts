import { DAY_MS } from "../../common/time.ts";
import "reflect-metadata";
import { KeyObject, randomBytes, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import { createSecureContext, type SecureContext } from "node:tls";
import * as x509 from "@peculiar/x509";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const CA_LIFE_MS = 3650 * DAY_MS;
const HOST_LIFE_MS = 365 * DAY_MS;
/** The cache is bounded because a wildcard lets a job name any number of hosts. */
const MAX_CACHED_HOSTS = 256;

/** The CA that jobs trust for their secrets' hosts. It lasts as long as its keeper, and its key can't be exported. */
export interface Authority {
  certificatePem: string;
  identityFor(host: string): Promise<SecureContext>;
}

export async function makeAuthority(): Promise<Authority> {
  const own = await webcrypto.subtle.generateKey(ALGORITHM, false, ["sign", "verify"]);
  const hosts = await webcrypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
  const key = KeyObject.from(hosts.privateKey).export({ type: "pkcs8", format: "pem" });
  const issuer = `CN=Farhand proxy CA ${randomBytes(4).toString("hex")}`;

  async function sign(subject: string, publicKey: webcrypto.CryptoKey, lifeMs: number, extensions: x509.Extension[]) {
    const certificate = await x509.X509CertificateGenerator.create({
      subject,
      issuer,
      publicKey,
      serialNumber: `01${randomBytes(15).toString("hex")}`,
      notBefore: new Date(Date.now() - DAY_MS),
      notAfter: new Date(Date.now() + lifeMs),
      // Python's strict verification demands both identifiers.
      extensions: [
        ...extensions,
        await x509.SubjectKeyIdentifierExtension.create(publicKey),
        await x509.AuthorityKeyIdentifierExtension.create(own.publicKey),
      ],
      signingKey: own.privateKey,
      signingAlgorithm: ALGORITHM,
    });
    return certificate.toString("pem");
  }

  async function certify(host: string): Promise<SecureContext> {
    const cert = await sign("O=Farhand proxy", hosts.publicKey, HOST_LIFE_MS, [
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
      new x509.ExtendedKeyUsageExtension([x509.ExtendedKeyUsage.serverAuth]),
      new x509.SubjectAlternativeNameExtension([{ type: isIP(host) ? "ip" : "dns", value: host }]),
    ]);
    return createSecureContext({ key, cert });
  }

  const identities = new Map<string, Promise<SecureContext>>();
  return {
    certificatePem: await sign(issuer, own.publicKey, CA_LIFE_MS, [
      new x509.BasicConstraintsExtension(true, 0, true),
      new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign | x509.KeyUsageFlags.cRLSign, true),
    ]),
    identityFor(host) {
      if (identities.size >= MAX_CACHED_HOSTS) identities.clear();
      const identity = identities.get(host) ?? certify(host);
      identities.set(host, identity);
      return identity;
    },
  };
}
