import { createPrivateKey, X509Certificate } from "node:crypto";
import type { Identity } from "./identity.ts";

/** Whether a certificate is for this machine's key and from its brain's CA. No other may be saved. */
export function certificateFits({ certificatePem, keyPem, caPem }: Identity): boolean {
  try {
    const certificate = new X509Certificate(certificatePem);
    return (
      certificate.checkPrivateKey(createPrivateKey(keyPem)) && certificate.verify(new X509Certificate(caPem).publicKey)
    );
  } catch {
    // It isn't a certificate at all.
    return false;
  }
}
