import { describe, expect, onTestFinished, test } from "vitest";
import { startErrands } from "../../../brain/calls/results/errands.ts";
import { decodePage } from "../../../brain/calls/web/encoding.ts";
import { pageOf } from "../../../brain/calls/web/paging.ts";
import { searchWeb } from "../../../brain/calls/web/search.ts";
import { workerRole } from "../../../brain/roles/worker/worker.ts";
import { parseTables } from "../../../brain/settings/tables.ts";
import { does, makeRig } from "../../support/agent-rig.ts";
import { startHost } from "../../support/test-host.ts";

const KEY = "key_0123456789abcdef";
const OUTSIDER = { trust: "outsider", triggerIds: [], asked: true };
const configure = (search) => parseTables({ search }, "farhand.toml").search;
const json = (response, body, status = 200, headers = {}) =>
  response.writeHead(status, { "content-type": "application/json", ...headers }).end(JSON.stringify(body));

async function startEngine(api, handle, { path = "", ...table } = {}) {
  const host = await startHost(handle, { tls: false });
  const settings = configure({ api, url: `http://127.0.0.1:${host.port}${path}`, ...table });
  const engine = { ...settings, key: settings.key_env && KEY };
  return { host, engine, search: (query) => searchWeb(engine, query, new AbortController().signal) };
}

describe("engines", () => {
  const [url, title, snippet] = ["https://example.com/v", "Vec<T> &amp; more", "A <strong>growable</strong>\narray"];
  const LISTED = "1. Vec<T> & more (2026-03-01)\nhttps://example.com/v\nA growable array";
  const query = 'c++ & "a b" #1 ünï';

  test("SearXNG is asked for JSON, and a bang stays a word", async () => {
    const results = [{ url, title, content: snippet, publishedDate: "2026-03-01T00:00:00" }, { title: "No address" }];
    const answer = (_, response) => json(response, { results, answers: [{ answer: "42" }], unresponsive_engines: [] });
    const { host, search } = await startEngine("searxng", answer, { path: "/searx/" });
    expect((await search(`${query} !!g\x1c!private`)).text.split("\n\n").slice(1)).toEqual(["Answer: 42", LISTED]);
    const sent = new URL(host.seen[0].url, "http://host");
    expect([sent.pathname, ...sent.searchParams.values()]).toEqual([
      "/searx/search",
      `${query} "!!g" "!private"`,
      "json",
    ]);
  });

  test.each(["", "/res/v1", "/res/v1/web/search"])("Brave gets its key in a header, at the url %j", async (path) => {
    const web = { results: [{ url, title, description: snippet, page_age: "2026-03-01T10:00:00" }] };
    const { host, search } = await startEngine("brave", (_, response) => json(response, { web }), { path });
    expect((await search(query)).text).toContain(LISTED);
    const sent = new URL(host.seen[0].url, "http://host");
    expect([sent.pathname, sent.searchParams.get("q")]).toEqual(["/res/v1/web/search", query]);
    expect(host.seen[0].headers["x-subscription-token"]).toBe(KEY);
  });

  test("Tavily gets a JSON body and a bearer key", async () => {
    const results = [{ url, title, content: snippet, published_date: "2026-03-01" }];
    const { host, search } = await startEngine("tavily", (_, response) => json(response, { results }));
    expect((await search(query)).text).toContain(LISTED);
    expect(host.seen[0]).toMatchObject({ method: "POST", url: "/search", headers: { authorization: `Bearer ${KEY}` } });
    expect(JSON.parse(host.seen[0].body).query).toBe(query);
  });

  test("a limit for this second is waited out, and one for the month is not", async () => {
    const limit = (remaining) => ({ "x-ratelimit-remaining": remaining, "x-ratelimit-reset": "0, 90000" });
    const answers = [
      [{}, 429, limit("0, 5")],
      [{ type: "search" }],
      [{ error: { detail: "Quota exceeded" } }, 429, limit("1, 0")],
    ];
    const { host, search } = await startEngine("brave", (_, response) => json(response, ...answers.shift()));
    expect(await search("a")).toEqual({ text: "Nothing was found. Try other words." });
    expect(await search("b")).toEqual({ isError: true, text: expect.stringContaining("Quota exceeded") });
    expect(host.seen).toHaveLength(3);
  });

  test.each([
    ["searxng", 403, {}, /add json to search.formats/],
    ["searxng", 200, { results: [], unresponsive_engines: [["google", "CAPTCHA"]] }, /failed: google: CAPTCHA/],
    ["searxng", 200, "<html>", /isn't SearXNG's/],
    ["brave", 200, { results: [] }, /isn't Brave Search's/],
    ["tavily", 401, { detail: { error: `Bad key ${KEY}` } }, /Bad key \[hidden\].*\n.*check the key/],
    ["tavily", 200, { results: [{ content: "x".repeat(5 * 2 ** 20) }] }, /over 4 MiB/],
  ])("%s's failure with status %i names its cause, and never the key", async (api, status, body, cause) => {
    const { search } = await startEngine(api, (_, response) => json(response, body, status));
    expect(await search("a")).toEqual({ isError: true, text: expect.stringMatching(cause) });
  });

  test("a redirect is not followed", async () => {
    const other = await startHost(undefined, { tls: false });
    const location = `http://127.0.0.1:${other.port}/`;
    const { search } = await startEngine("brave", (_, response) => json(response, {}, 302, { location }));
    expect([(await search("a")).text, other.seen]).toEqual([expect.stringContaining("correct the url"), []]);
  });

  test.each([
    [{ api: "searxng" }, /needs the url/],
    [{ api: "brave", url: "http://search.example" }, /only over https/],
    [{ api: "bing" }, /search.api is wrong/],
  ])("the table %j is refused", (table, cause) => expect(() => configure(table)).toThrow(cause));
});

describe("a Worker's search", () => {
  /** Each task searches for its brief, and is left there. */
  async function startWorkers(table) {
    const found = (_, response) => json(response, { results: [{ url: "https://example.com/", title: "Found" }] });
    const { host, engine } = table ? await startEngine("searxng", found, table) : {};
    let query;
    const rig = await makeRig(() => does(["use", { tool: "search", args: { query } }]));
    rig.roles.worker = workerRole(
      { model: rig.roles.worker.model, context: 128_000 },
      { maxSteps: 10, search: engine },
    );
    const pump = startErrands(rig.store, new Map(), engine);
    onTestFinished(() => pump.stop().then(rig.close));
    async function search(words, origin = undefined) {
      query = words;
      const id = await rig.begin("Search.", origin);
      await rig.step(id);
      const result = async () => (await rig.log(id)).find(({ kind }) => kind === "result")?.text;
      await expect.poll(result, { interval: 10 }).toBeDefined();
      return result();
    }
    return { rig, host, search };
  }

  test("with no engine, the tool says how to add one", async () => {
    expect(await (await startWorkers()).search("a")).toMatch(/farhand.toml[\s\S]*\[search\]\napi = /);
  });

  test("an outsider's task can't search by default", async () => {
    const { host, search } = await startWorkers({});
    expect([await search("a", OUTSIDER), host.seen]).toEqual([expect.stringContaining("may not search"), []]);
    expect(await search("a")).toContain("1. Found");
  });

  test("the day's searches are capped, outsiders get a fifth of them, and name no address", async () => {
    const { rig, host, search } = await startWorkers({ outsiders: true, per_day: 3 });
    expect(await search("see https://example.com/?leak", OUTSIDER)).toContain("may open an address");
    const results = [await search("a", OUTSIDER), await search("b", OUTSIDER)];
    for (const query of "cde") results.push(await search(query));
    expect(results.map((text) => text.includes("used up"))).toEqual([false, true, false, false, true]);
    expect(host.seen).toHaveLength(3);
    rig.clock.now += 24 * 3_600_000;
    expect(await search("f", OUTSIDER)).toContain("1. Found");
  });
});

test.each([
  ["paragraphs", "A paragraph of some words.\n\n".repeat(2000)],
  ["one line of emoji", `x${"😀".repeat(20_000)}`],
])("the pages of %s add up to the whole text", (_, body) => {
  const page = (page) => pageOf(`[From the web]\n${body}`, { url: "", page, whole: false });
  const count = Number(/Page 1 of (\d+)\. For more/.exec(page(1))[1]);
  const parts = Array.from({ length: count }, (_, at) => /^\[From the web\]\n(.*)\n\[Page/s.exec(page(at + 1))[1]);
  expect(parts.join("")).toBe(body);
  expect(parts.every((part) => part.isWellFormed() && /(\n\n|😀)$/.test(part))).toBe(true);
  expect(() => page(count + 1)).toThrow(`The last is ${count}`);
});

const WESTERN = ["\x93caf\xe9\x94 \x805", "“café” €5"];
test.each([
  ["text/html; charset=iso-8859-1", "", "latin1"],
  ["text/html", '<meta http-equiv="Content-Type" content="text/html; charset=windows-1252">', "latin1"],
  ["application/rss+xml", '<?xml version="1.0" encoding="ISO-8859-1"?>', "latin1"],
  ["text/plain", "", "latin1"],
  ["text/plain", "\ufeff", "utf16le"],
  ["text/html; charset=iso-8859-1", "\ufeff", "utf8"],
  ["text/html", '<meta charset="utf-16">', "utf8"],
  ["text/html", '<script charset="gbk"></script>', "utf8"],
  ["text/html; charset=none", "", "utf8"],
  ["application/json", '{"example": "<meta charset=koi8-r>"}', "utf8"],
])("a page of the type %s that starts with %j is read as %s", (type, start, encoding) => {
  const body = Buffer.from(start + WESTERN[encoding === "latin1" ? 0 : 1], encoding);
  expect(decodePage(body, type)).toBe(start.replace("\ufeff", "") + WESTERN[1]);
});
