/** A push service that holds requests to the RFCs and to Apple's rules, and browsers that decrypt with Mozilla's http_ece. */
import { createECDH, randomBytes, webcrypto } from "node:crypto";
import ece from "http_ece";
import { expect, onTestFinished } from "vitest";
import { startHost } from "../test-host.ts";

const bytesOf = (text) => Buffer.from(text, "base64url");

export async function startPushService(now = Date.now) {
  const browsers = new Map();
  const faults = [];
  onTestFinished(() => expect(faults).toEqual([]));
  const service = {
    origin: "",
    /** Every request, also those that were refused. */
    requests: [],
    /** May answer in the service's place, by returning true. */
    intercept: (_response) => false,
    /** What a browser's `PushSubscription.toJSON()` gives. */
    subscription(name = "phone") {
      const keys = { privateKey: createECDH("prime256v1"), authSecret: randomBytes(16).toString("base64url") };
      const p256dh = keys.privateKey.generateKeys("base64url");
      browsers.set(`/${name}`, keys);
      return { endpoint: `${service.origin}/${name}`, expirationTime: null, keys: { p256dh, auth: keys.authSecret } };
    },
    titles: () => service.requests.map(({ message }) => message.title),
  };

  async function read({ url, headers, body }) {
    const [, head, claims, signature, key] = /^vapid t=(.+)\.(.+)\.(.+), k=(.+)$/.exec(headers.authorization);
    const ecdsa = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
    const signer = await webcrypto.subtle.importKey("raw", bytesOf(key), ecdsa, false, ["verify"]);
    expect(await webcrypto.subtle.verify(ecdsa, signer, bytesOf(signature), Buffer.from(`${head}.${claims}`))).toBe(
      true,
    );
    const { aud, exp, sub } = JSON.parse(String(bytesOf(claims)));
    expect([JSON.parse(String(bytesOf(head))).alg, aud]).toEqual(["ES256", service.origin]);
    expect(exp - now() / 1000).toSatisfy((left) => left > 0 && left < 86_400);
    expect(sub).toMatch(/^(mailto:|https:\/\/)(?!.*localhost)/);
    expect(headers).toMatchObject({ "content-encoding": "aes128gcm", ttl: "86400", urgency: "high" });
    expect(headers.topic).toMatch(/^[\w-]{32}$/);
    expect(body.length).toBeLessThanOrEqual(4096);
    const { pathname } = new URL(url, service.origin);
    const text = String(ece.decrypt(body, { version: "aes128gcm", ...browsers.get(pathname) }));
    return { to: pathname.slice(1), key, signature, topic: headers.topic, text, message: JSON.parse(text) };
  }

  const host = await startHost(
    async (request, response) => {
      await read(request).then(
        (taken) => service.requests.push(taken),
        (error) => faults.push(error.message),
      );
      if (!service.intercept(response)) response.writeHead(201).end();
    },
    { tls: false },
  );
  service.origin = `http://127.0.0.1:${host.port}`;
  return service;
}
