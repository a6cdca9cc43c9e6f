import { describe, expect, test } from "vitest";
import { MODEL_APIS, ModelFailure } from "../../../brain/models/model.ts";
import { ask } from "./asking.ts";
import { rawServer } from "./raw-server.ts";

const KEY = "sk-very-secret-key";

describe.each(MODEL_APIS)("%s", (api) => {
  async function failure(status, body, headers = {}) {
    const { url, host } = await rawServer((response) =>
      response.writeHead(status, { "content-type": "application/json", ...headers }).end(body),
    );
    const error = await ask({ api, url, key: KEY }).catch((error) => error);
    expect(error).toBeInstanceOf(ModelFailure);
    expect(error.message).toContain(host);
    expect(error.message).not.toContain(KEY.slice(0, 6));
    return error;
  }

  test.each([
    [401, `Incorrect API key provided: ${KEY}`, false, "FARHAND_MODEL_KEY"],
    [402, "Insufficient Balance", false, "Add credit"],
    [400, "Your credit balance is too low", false, "Add credit"],
    [429, "insufficient_quota", false, "Add credit"],
    [400, "Model Not Exist", false, "FARHAND_ROUTER_MODEL and FARHAND_WORKER_MODEL"],
    [404, "model: some-model", false, "FARHAND_ROUTER_MODEL and FARHAND_WORKER_MODEL"],
    [404, "model 'some-model' not found", false, "FARHAND_ROUTER_MODEL and FARHAND_WORKER_MODEL"],
    [404, "404 page not found", false, "FARHAND_MODEL_URL"],
    [400, "This model's maximum context length is 4096", false, "too long"],
    [429, "Slow down", true, "rate limit"],
    [500, "Oops", true, "usually passes"],
    [529, "Overloaded", true, "usually passes"],
  ])("HTTP %i %j is told with its cause and remedy", async (status, message, transient, remedy) => {
    const error = await failure(status, JSON.stringify({ error: { message } }));
    expect(error.transient).toBe(transient);
    expect(error.message).toContain(`HTTP ${status}: ${message.replace(KEY, "[key]")}`);
    expect(error.message).toContain(remedy);
  });

  test("Retry-After is read as seconds or as a date, and ignored when it is neither", async () => {
    const wait = async (value) => (await failure(429, "", { "retry-after": value })).retryAfterMs;
    expect(await wait("7")).toBe(7000);
    expect(await wait(new Date(Date.now() + 600_000).toUTCString())).toBeGreaterThan(500_000);
    expect(await wait("soon")).toBeUndefined();
  });

  test("a huge error is shortened, with no piece of the key and no terminal codes left", async () => {
    const { message } = await failure(500, `\u001b[2J${KEY.repeat(100_000)}`);
    expect(message.length).toBeLessThan(700);
    expect(message).not.toContain("\u001b");
  });

  test("a web page or a redirect in place of the API points at the URL", async () => {
    expect((await failure(200, "<html>", { "content-type": "text/html" })).message).toContain("FARHAND_MODEL_URL");
    expect((await failure(307, "", { location: "/elsewhere" })).message).toContain("HTTP 307");
  });

  test("a server that isn't there is a passing failure that names it", async () => {
    const { url, host, server } = await rawServer(() => {});
    server.close();
    await expect(ask({ api, url })).rejects.toMatchObject({
      transient: true,
      message: expect.stringMatching(`${host} can't be reached: .*ECONNREFUSED.*\n.*FARHAND_MODEL_URL`),
    });
  });

  test("a malformed URL or key is refused without being quoted or sent", async () => {
    const { url, host, bodies } = await rawServer(() => {});
    for (const settings of [{ url: host }, { url: `http://me:${KEY}@${host}` }, { url, key: `${KEY}\nmore` }]) {
      await expect(ask({ api, ...settings })).rejects.toMatchObject({
        transient: false,
        message: expect.not.stringContaining(KEY),
      });
    }
    expect(bodies).toEqual([]);
  });
});
