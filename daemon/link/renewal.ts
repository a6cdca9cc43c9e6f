import { linkService } from "../../common/grpc.ts";
import type { LinkEnd } from "./attach.ts";
import { certificateFits } from "./certificate.ts";
import { callBrain } from "./client.ts";
import { explainFailure } from "./hops.ts";
import { type Identity, saveIdentity } from "./identity.ts";

/** Gets and saves a fresh certificate for the same key. On any failure the old one stays. */
export async function renew(address: string, identity: Identity, identityPath: string): Promise<Identity | LinkEnd> {
  try {
    const { caPem, certificatePem, anyCertificate } = identity;
    const { answer } = (await callBrain([address], { caPem, anyCertificate }, linkService.renew, { certificatePem }))
      .response;
    if (answer.case === "refusal") return { cause: answer.value.message, refusal: answer.value.cause };
    const renewed = { ...identity, certificatePem: answer.value ?? "" };
    if (!certificateFits(renewed)) return { cause: "the renewed certificate doesn't fit this machine's key" };
    saveIdentity(identityPath, renewed);
    return renewed;
  } catch (error) {
    return { cause: `renewing the certificate failed: ${explainFailure(error)}` };
  }
}
