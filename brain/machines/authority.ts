import { DAY_MS } from "../../common/time.ts";
import "reflect-metadata";
import {
  createPrivateKey,
  createPublicKey,
  generateKeyPairSync,
  type KeyObject,
  randomBytes,
  webcrypto,
  X509Certificate,
} from "node:crypto";
import * as x509 from "@peculiar/x509";
import { BRAIN_SERVER_NAME } from "../../common/grpc.ts";
import { Rejection } from "../store/rejection.ts";
import type { Store } from "../store/store.ts";

const MACHINE_LIFE_MS = 90 * DAY_MS;
/** A daemon checks the brain's certificates by its own clock, which may be wrong by any amount. */
const ALWAYS = { notBefore: new Date("1970-01-02"), notAfter: new Date("2200-01-01") };
const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const CA_NAME = "CN=Farhand CA";

/** The brain's own certificate authority. */
export interface Authority {
  certificate: X509Certificate;
  /** A fresh key and certificate chain for the gRPC port. */
  serverIdentity(): Promise<{ key: string; cert: string }>;
  /** `publicKey` is SubjectPublicKeyInfo in DER. */
  certifyMachine(machineId: string, publicKey: Uint8Array, now: number): Promise<string>;
  /** The machine that a certificate of this authority names, whatever its dates. */
  machineIdIn(certificate: X509Certificate): string | undefined;
}

/** The CA's key is stored in the database, so that a backup of the database is a backup of the whole brain. */
export async function loadAuthority(store: Store): Promise<Authority> {
  const stored = await store.transact(
    async ({ db }) =>
      (await db.selectFrom("authority").selectAll().executeTakeFirst()) ??
      db
        .insertInto("authority")
        .values({ id: 1, ...(await makeAuthority()) })
        .returningAll()
        .executeTakeFirstOrThrow(),
  );
  return authorityFrom(stored);
}

export function authorityFrom({ keyPem, certificatePem }: { keyPem: string; certificatePem: string }): Authority {
  const key = createPrivateKey(keyPem);
  const certificate = new X509Certificate(certificatePem);
  const leaf = (usage: x509.ExtendedKeyUsage) => [
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.digitalSignature, true),
    new x509.ExtendedKeyUsageExtension([usage]),
  ];

  return {
    certificate,
    async serverIdentity() {
      const { publicKey, privateKey } = newKeyPair();
      const names = new x509.SubjectAlternativeNameExtension([{ type: "dns", value: BRAIN_SERVER_NAME }]);
      const extensions = [...leaf(x509.ExtendedKeyUsage.serverAuth), names];
      const own = await sign(key, publicKey, { subject: `CN=${BRAIN_SERVER_NAME}`, ...ALWAYS, extensions });
      return { key: toPem(privateKey), cert: `${own}\n${certificatePem}` };
    },
    certifyMachine(machineId, publicKey, now) {
      return sign(key, parsePublicKey(publicKey), {
        subject: `CN=${machineId}`,
        notBefore: new Date(now - DAY_MS),
        notAfter: new Date(now + MACHINE_LIFE_MS),
        extensions: leaf(x509.ExtendedKeyUsage.clientAuth),
      });
    },
    machineIdIn: (presented) => (presented.verify(certificate.publicKey) ? machineIdOf(presented.subject) : undefined),
  };
}

/** Only for the subject of a certificate that has been verified against this authority. */
export const machineIdOf = (subject: string) => /^CN=(machine_\w+)$/.exec(subject)?.[1];

export function needsRenewal(validTo: string, now: number): boolean {
  return Date.parse(validTo) - now < MACHINE_LIFE_MS / 2;
}

const newKeyPair = () => generateKeyPairSync("ec", { namedCurve: "P-256" });
const toPem = (key: KeyObject) => key.export({ type: "pkcs8", format: "pem" }).toString();

async function makeAuthority() {
  const { publicKey, privateKey } = newKeyPair();
  const extensions = [
    new x509.BasicConstraintsExtension(true, 0, true),
    new x509.KeyUsagesExtension(x509.KeyUsageFlags.keyCertSign, true),
  ];
  const certificatePem = await sign(privateKey, publicKey, { subject: CA_NAME, ...ALWAYS, extensions });
  return { keyPem: toPem(privateKey), certificatePem };
}

function parsePublicKey(der: Uint8Array): KeyObject {
  try {
    const key = createPublicKey({ key: Buffer.from(der), type: "spki", format: "der" });
    if (key.asymmetricKeyDetails?.namedCurve === "prime256v1") return key;
  } catch {
    // Bytes that aren't a key get the same error as the wrong kind of key.
  }
  throw new Rejection("invalid", "the machine's key is not an ECDSA P-256 key.");
}

interface Terms {
  subject: string;
  notBefore: Date;
  notAfter: Date;
  extensions: x509.Extension[];
}

async function sign(issuerKey: KeyObject, subjectKey: KeyObject, terms: Terms): Promise<string> {
  const pkcs8 = issuerKey.export({ type: "pkcs8", format: "der" });
  const certificate = await x509.X509CertificateGenerator.create({
    ...terms,
    issuer: CA_NAME,
    serialNumber: `01${randomBytes(15).toString("hex")}`,
    publicKey: subjectKey.export({ type: "spki", format: "der" }),
    signingKey: await webcrypto.subtle.importKey("pkcs8", pkcs8, ALGORITHM, false, ["sign"]),
    signingAlgorithm: ALGORITHM,
  });
  return certificate.toString("pem");
}
