import { readFileSync } from "node:fs";
import tls from "node:tls";

/** Debian and Arch, Fedora, openSUSE, then Alpine and macOS. */
const SYSTEM_BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/ssl/cert.pem",
];
const CERTIFICATE = /-----BEGIN CERTIFICATE-----[^-]+-----END CERTIFICATE-----/g;

/** The CAs that this machine trusts, and those of them that its owner has added by NODE_EXTRA_CA_CERTS. */
export function trustedCas(env: NodeJS.ProcessEnv): { all: string[]; extra: string[] } {
  const extra = certificatesIn(env.NODE_EXTRA_CA_CERTS);
  const bundle = [env.SSL_CERT_FILE, ...SYSTEM_BUNDLES].map(certificatesIn).find(({ length }) => length > 0);
  // From Node 22.15, this reads the stores of macOS and Windows.
  const { getCACertificates } = tls as { getCACertificates?(kind: "system"): string[] };
  const platform = process.platform === "linux" ? [] : (getCACertificates?.("system") ?? []);
  return { all: [...new Set([...extra, ...(bundle ?? tls.rootCertificates), ...platform])], extra };
}

/** Only the certificates, because such a file sometimes holds a key as well. */
function certificatesIn(path: string | undefined): string[] {
  try {
    return path ? (readFileSync(path, "latin1").match(CERTIFICATE) ?? []) : [];
  } catch {
    // A missing file is normal: each system has only one bundle, and Node itself warns about NODE_EXTRA_CA_CERTS.
    return [];
  }
}
