/** A passkey in software, which can also sign what no honest browser or device would. */
import { createHash, generateKeyPairSync, randomBytes, sign } from "node:crypto";
import { passkeyCode } from "../../common/passkeys.ts";

export const ORIGIN = "https://brain.example.com";
const KEYS = {
  ES256: () => generateKeyPairSync("ec", { namedCurve: "P-256" }),
  EdDSA: () => generateKeyPairSync("ed25519"),
  RS256: () => generateKeyPairSync("rsa", { modulusLength: 2048 }),
};
const sha256 = (data) => createHash("sha256").update(data).digest();

export async function makePasskey(algorithm = "ES256", fields = {}) {
  const { publicKey, privateKey } = KEYS[algorithm]();
  const passkey = {
    name: "Phone",
    credentialId: randomBytes(16).toString("base64url"),
    publicKey: JSON.stringify(publicKey.export({ format: "jwk" })),
    origin: ORIGIN,
    rpId: new URL(ORIGIN).hostname,
    ...fields,
  };
  return {
    passkey,
    code: await passkeyCode(passkey),
    /** Flags 5 are "user present" and "user verified". */
    sign(challenge, decision = "approve", { rpId = passkey.rpId, flags = 5, counter = 0, ...client } = {}) {
      const signed = Buffer.from(`farhand ${decision} ${challenge}`).toString("base64url");
      const clientDataJson = Buffer.from(
        JSON.stringify({ type: "webauthn.get", challenge: signed, origin: passkey.origin, ...client }),
      );
      const authenticatorData = Buffer.concat([sha256(rpId), Buffer.from([flags, 0, 0, 0, 0])]);
      authenticatorData.writeUInt32BE(counter, 33);
      const data = Buffer.concat([authenticatorData, sha256(clientDataJson)]);
      const signature = sign(algorithm === "EdDSA" ? null : "sha256", data, privateKey);
      return { credentialId: passkey.credentialId, authenticatorData, clientDataJson, signature };
    },
  };
}
