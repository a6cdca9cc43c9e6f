import { createHash } from "node:crypto";

const HEADER = { magic: 0xfeedfeed, version: 2 };
const TRUSTED_CERTIFICATE = 2;
/** The format ends with a SHA-1 of a password, these fixed words and the content. Certificates need no secret password. */
const DIGEST_PREFIX = Buffer.concat([Buffer.from("changeit", "utf16le").swap16(), Buffer.from("Mighty Aphrodite")]);

/** The certificates as a JKS file. The JVM can't read a list in PEM, and `keytool` takes seconds to convert one. */
export function javaTrustStore(certificatesPem: string[]): Buffer {
  const entries = certificatesPem.flatMap((pem, index) => {
    const der = Buffer.from(pem.replace(/-----[A-Z ]+-----/g, ""), "base64");
    const createdAt = integer(0, 8);
    return [integer(TRUSTED_CERTIFICATE), text(`ca-${index}`), createdAt, text("X.509"), integer(der.length), der];
  });
  const header = [HEADER.magic, HEADER.version, certificatesPem.length].map((value) => integer(value));
  const content = Buffer.concat([...header, ...entries]);
  return Buffer.concat([content, createHash("sha1").update(DIGEST_PREFIX).update(content).digest()]);
}

const integer = (value: number, bytes = 4) => Buffer.from(value.toString(16).padStart(bytes * 2, "0"), "hex");
const text = (ascii: string) => Buffer.concat([integer(ascii.length, 2), Buffer.from(ascii)]);
