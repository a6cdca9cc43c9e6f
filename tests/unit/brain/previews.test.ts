import { Readable } from "node:stream";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { blankingCookies } from "../../../brain/api/previews/blank-cookies.ts";
import { requestHeaders, responseHeaders } from "../../../brain/api/previews/headers.ts";
import { isPreviewHost, previewAt, previewOf } from "../../../brain/api/previews/hosts.ts";

const LOCAL = { ownerToken: "token" };
const HOSTED = { ...LOCAL, previewUrl: "https://*.example.com" };
const preview = previewOf(HOSTED, "task_5k2m9x0d", 5173, "https://brain.example.com");

test("only the names that the brain made lead to a preview", () => {
  const { host } = new URL(preview.origin);
  expect(previewAt(HOSTED, host.toUpperCase(), false)).toEqual(preview);
  for (const other of [host.replace("5173", "5174"), host.replace("5k2m", "5k2n"), `${host}.net`, "brain.example.com"])
    expect(previewAt(HOSTED, other, false)).toBeUndefined();
  expect(previewAt({ ...HOSTED, ownerToken: "changed" }, host, false)).toBeUndefined();
  expect(previewAt(LOCAL, host, false)).toBeUndefined();
  expect(isPreviewHost("brain.example.com")).toBe(false);
});

test("with no setting, previews are under localhost, at the port that the browser uses", () => {
  const { origin } = previewOf(LOCAL, "task_5k2m9x0d", 5173, "http://127.0.0.1:9000");
  expect(origin).toMatch(/^http:\/\/5173-5k2m9x0d-\w+\.localhost:9000$/);
  expect(() => previewOf(LOCAL, "task_5k2m9x0d", 5173, "https://brain.example.com")).toThrow("FARHAND_PREVIEW_URL");
});

test("a task's server sees a visitor on its own localhost, with none of Farhand's cookies", () => {
  const given = {
    host: new URL(preview.origin).host,
    origin: preview.origin,
    referer: `${preview.origin}/cart?a=1`,
    cookie: "farhand=a; cart=1; farhand7420=b; __Host-farhand-preview=c; farhandy=2",
    "x-forwarded-host": "elsewhere",
    authorization: "Bearer of-the-app",
  };
  expect(requestHeaders(given, preview)).toEqual({
    host: "localhost:5173",
    origin: "http://localhost:5173",
    referer: "http://localhost:5173/cart?a=1",
    cookie: "cart=1; farhandy=2",
    authorization: "Bearer of-the-app",
  });
});

test("a task's server can't set or clear anything beyond its own host", () => {
  const headers = responseHeaders(
    {
      "set-cookie": [
        "farhand=x; Path=/v1",
        "=farhand=x",
        "__Host-farhand-preview=x",
        "a=1; DOMAIN = example.com; Secure",
      ],
      "clear-site-data": '"cookies"',
      "x-accel-redirect": "/internal",
      "cache-control": "public, max-age=60, s-maxage=600",
      location: "http://127.0.0.1:5173/login",
    },
    preview,
  );
  expect(headers).toMatchObject({
    "set-cookie": ["a=1; Secure"],
    "cache-control": "private, max-age=60",
    location: `${preview.origin}/login`,
  });
  expect(Object.keys(headers).filter((name) => /clear|accel/.test(name))).toEqual([]);
  expect(responseHeaders({ location: "http://localhost:51730/" }, preview).location).toBe("http://localhost:51730/");
});

test("a forwarded stream loses the dashboard's cookie wherever it is split, and nothing else", async () => {
  const [real, other] = ["R".repeat(32), "o".repeat(32)];
  const sent = `Cookie: farhand7420=${real}; farhand=${other}; farhand=${real}\r\n\r\nfarhand=é farhand=ends`;
  const bytes = Buffer.from(sent);
  for (let size = 1; size <= bytes.length; size++) {
    const pieces = Array.from({ length: Math.ceil(bytes.length / size) }, (_, at) =>
      bytes.subarray(at * size, (at + 1) * size),
    );
    const passed = await text(Readable.from(pieces).pipe(blankingCookies(async (secret) => secret === real)));
    expect(passed).toBe(sent.replaceAll(real, "x".repeat(32)));
  }
});
