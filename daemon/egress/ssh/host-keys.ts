/** Whether the key that a server showed is one that the owner knows for it. */
import type { SshLogin } from "../../policy/ssh-rules.ts";
import { blobOf, Reader, string } from "./wire.ts";

const CERTIFICATE_ENDING = "-cert-v01@openssh.com";
const HOST_CERTIFICATE = 2;

/** The signature inside a certificate is not checked here. ssh-agent does that when it verifies the session. */
export function isKnownHostKey(shown: Buffer, { host, hostKeys }: SshLogin): boolean {
  const lists = (marker: string, key: Buffer) =>
    hostKeys.some((line) => (/^@\S+/.exec(line)?.[0] ?? "") === marker && blobOf(line).equals(key));
  const certificate = readCertificate(shown);
  const key = certificate?.key ?? shown;
  if (lists("@revoked", key) || (certificate && lists("@revoked", certificate.authority))) return false;
  if (lists("", key)) return true;
  return (
    certificate?.isValid === true && certificate.names.includes(host) && lists("@cert-authority", certificate.authority)
  );
}

/** Undefined for a plain key. */
function readCertificate(blob: Buffer) {
  const reader = new Reader(blob);
  const type = reader.text();
  if (!type.endsWith(CERTIFICATE_ENDING)) return undefined;
  const _nonce = reader.string();
  // An RSA key has an exponent and a modulus, and an ECDSA key a curve and a point.
  const numbers = type.startsWith("ssh-ed25519") ? [reader.string()] : [reader.string(), reader.string()];
  const key = Buffer.concat([type.replace(CERTIFICATE_ENDING, ""), ...numbers].map(string));
  const [_serial, role, _id, principals] = [
    reader.uint64(),
    reader.uint32(),
    reader.text(),
    new Reader(reader.string()),
  ];
  const [validAfter, validBefore] = [reader.uint64(), reader.uint64()];
  const [critical, _extensions, _reserved] = [reader.string(), reader.string(), reader.string()];
  const names: string[] = [];
  while (!principals.isAtEnd) names.push(principals.text());
  const now = BigInt(Math.floor(Date.now() / 1000));
  const isValid = role === HOST_CERTIFICATE && critical.length === 0 && validAfter <= now && now < validBefore;
  return { key, authority: reader.string(), names, isValid };
}
