import fc from "fast-check";
import { expect, onTestFinished, test, vi } from "vitest";
import { Problem } from "../../../common/problem.ts";
import { credentialsIn, everyCredentialIn, privateLinesIn } from "../../../daemon/policy/credential-values.ts";
import { MAX_TEXT_BYTES, valuesInContent } from "../../../daemon/secrets/hidden-content.ts";
import { masked, OutputMask, searchFor } from "../../../daemon/secrets/output-mask.ts";
import { OutputQueue } from "../../../daemon/secrets/output-queue.ts";
import { spellingsOfShort } from "../../../daemon/secrets/short-passwords.ts";
import { ValueSearch } from "../../../daemon/secrets/value-search.ts";

const privateTextsIn = (name, text) => [...credentialsIn(name, text), ...privateLinesIn(name, text)];
const shown = (text, values) => masked(Buffer.from(text), searchFor([values])).toString();

test.each([
  [".npmrc", "//registry.example.com/:_authToken=DECOY-1a2b"],
  [".npmrc", "_auth = DECOY=="],
  [".npmrc", "\ufeff//registry.example.com/:_password=DECOY\r\n"],
  [".npmrc", "registry=https://me:DECOY@registry.example.com/"],
  [".yarnrc", '"//registry.example.com/:_authToken" "DECOY-1a2b"'],
  [".yarnrc.yml", "npmRegistries:\n  //example.com:\n    npmAuthToken: 'DECOY-1a2b' # mine"],
  [".envrc", "export STRIPE=DECOY-1a2b"],
  ["prod.env", 'DB_PASS="two DECOY words"'],
  ["pip.conf", "[global]\nindex-url = https://__token__:DECOY-1a2b@example.com/simple"],
  ["auth.json", '{"http-basic":{"example.com":{"username":"me","password":"DECOY-1a2b"}}}'],
  [".mcp.json", '  "headers": { "Authorization": "Bearer DECOY-1a2b" }'],
  [".mcp.json", '"args": [\n  "--api-key",\n  "DECOY-1a2b"\n]'],
  [".mcp.json", '"env": { "GITHUB_PAT": "ghp_DECOY1234567890ab" }'],
  ["auth.json", `{${'"a":"b",'.repeat(2000)}"token":"DECOY-1a2b"}`],
  ["config", 'BUNDLE_GEMS__EXAMPLE__COM: "me:DECOY"'],
  ["secrets.toml", 'stripe = "DECOY-1a2b"'],
  ["settings.xml", "<password>DECOY</password>"],
  ["nuget.config", '<add key="ClearTextPassword" value="DECOY-1a2b" />'],
  ["config", "\turl = https://ghp_DECOY1234567890ab@example.com/a/b.git"],
  ["config", "\turl = https://DECOY1234567890abcdef:x-oauth-basic@example.com/a/b.git"],
  ["config", "\turl = https://example.com/a/b.git?private_token=DECOY-1a2b"],
  ["config", '[url "https://oauth2:DECOY-1a2b@example.com/"]'],
  ["config", "\textraheader = AUTHORIZATION: basic DECOY1a2b=="],
  ["config", '\thelper = "!f() { echo username=me; echo password=DECOY-1a2b; }; f"'],
  [".netrc", "machine example.com login me password DECOY"],
])("the credential in %s is found (%#)", (name, text) => {
  expect(shown(text, credentialsIn(name, text))).not.toContain("DECOY");
});

test.each([
  [".npmrc", "engine-strict=true\nalways-auth=true\nauth-type=legacy\n@acme:registry=https://registry.example.com/"],
  [
    ".npmrc",
    "//registry.example.com/:_authToken=$" + "{NPM_TOKEN}\ncafile=/etc/ssl/ca.pem\n# password for CI is set there",
  ],
  [".yarnrc.yml", "nodeLinker: node-modules\nyarnPath: .yarn/releases/yarn-4.1.0.cjs\nnpmAlwaysAuth: true"],
  [".envrc", "use flake\nlayout python3\nexport PATH=$PWD/bin:$PATH\nexport NODE_ENV=development\nexport PORT=3000"],
  ["config", "\turl = git@example.com:a/b.git\n\turl = ssh://git@example.com/a\n\turl = https://me@example.com/a"],
  [".envrc", "export AWS_REGION=us-east-1\nexport NODE_OPTIONS=--max-old-space-size=4096\nexport TZ=Europe/Berlin"],
  ["config", 'BUNDLE_PATH: "vendor/bundle"\nBUNDLE_BUILD__PG: "--with-pg-config=pg_config"'],
  ["config", "\thelper = store\n\tsigningkey = 3AA5C34371567BD2\n\tmerge = refs/heads/fix-password-2"],
])("plain settings in %s are no credential: %j", (name, text) => {
  expect(credentialsIn(name, text)).toEqual([]);
});

test("single rows of a large hidden file are masked, after any prefix", () => {
  const rowAt = (at) => `${at},Person ${at * 7},Zürich,${at % 977}.50`;
  const content = Buffer.from(Array.from({ length: 300_000 }, (_, at) => rowAt(at)).join("\r\n"));
  const search = searchFor([valuesInContent("/w/payroll.csv", content)]);
  const shown = (text) => masked(Buffer.from(text), search).toString();
  expect(content.length).toBeGreaterThan(MAX_TEXT_BYTES);
  for (let at = 1000; at < 299_000; at += 997)
    expect(shown(`copy.csv:7:${rowAt(at)}\n+${rowAt(at + 5)}`)).toBe("copy.csv:7:[masked]\n+[masked]");
  const others = Array.from({ length: 5000 }, (_, at) => rowAt(400_000 + at)).join("\n");
  expect(shown(others)).toBe(others);
});

test("a hidden file's common words are masked only where its whole line shows", () => {
  const file = "NODE_ENV=production\nPORT=8080\nDB_PASSWORD=postgres\nAPP=MyShop\nAPI_KEY=sk_live_4eC39Hq\n";
  const values = privateTextsIn(".env", file);
  expect(shown(file, values)).toBe("NODE_ENV=production\nPORT=8080\n[masked]\n[masked]\nAPI_KEY=[masked]\n");
  expect(shown("MyShop runs postgres in production", values)).toBe("MyShop runs postgres in production");
});

test("a short password is masked where programs print one, and not as a word", () => {
  const values = everyCredentialIn(".env", 'DB_PASS="hunter"\nA_PASSWORD=postgres').flatMap(spellingsOfShort);
  for (const text of ["DB_PASS=hunter", "{ password: 'hunter' }", "mysql://me:hunter@db", "--password hunter -v"])
    expect(shown(text, values)).not.toContain("hunter");
  const plain = "a hunter\nhunter\npassword: hunters\npassword: postgres\n";
  expect(shown(plain, values)).toBe(plain);
  expect(shown("ab\r\nab\r\nabc\nab", ["\nab\n"])).toBe("[masked]\r\n[masked]\r\nabc\n[masked]");
});

test("a password with a dollar sign is masked, and lines that any file might have are not", () => {
  const file = "HASH_SECRET=$2b$10$DECOY\nDB_PASSWORD=ab$DECOY99\n";
  expect(shown(file, privateTextsIn(".env", file))).not.toContain("DECOY");
  const common = 'apiVersion: v1\nregion = us-east-1\nimport { join } from "node:path";\n';
  expect(privateTextsIn("config", `${common}Ada Lovelace,120000`)).toEqual(["Ada Lovelace,120000"]);
});

test("colours inside a value and UTF-16 don't keep it from being masked", () => {
  expect(shown("a \x1b[1;31m\x1b[Ksk_\x1b[m\x1b[KDECOY b", ["sk_DECOY"])).toBe("a \x1b[1;31m\x1b[K[masked] b");
  expect(shown(Buffer.from("a sk_DECOY", "utf16le"), ["sk_DECOY"])).toBe("a\0 \0[masked]\0");
});

test("a line that keeps growing is passed on before its end, with its values masked", async () => {
  let text = "";
  const emit = (bytes) => {
    text += Buffer.from(bytes);
  };
  const mask = new OutputMask({ values: [["sk_DECOY"]], look: async () => [], delayMs: 0, patienceMs: 30, emit });
  vi.useFakeTimers({ toFake: ["performance", "setTimeout", "clearTimeout"] });
  onTestFinished(() => void vi.useRealTimers());
  const pushed = 20;
  for (let count = 0; count < pushed; count++) {
    mask.push(Buffer.from(count === 0 ? "sk_" : "DECOY.sk_"));
    await new Promise(setImmediate);
    vi.advanceTimersByTime(20);
  }
  expect(text.length).toBeGreaterThan(100);
  mask.push(Buffer.from("DECOY."));
  await mask.end();
  expect(text).toBe("[masked].".repeat(pushed));
});

test("values are masked however the output is cut, and a guess at one is held back like any other text", async () => {
  async function through(pieces) {
    const emitted = [];
    const emit = (bytes) => emitted.push(Buffer.from(bytes).toString());
    const mask = new OutputMask({
      values: [["first-1a2b"]],
      look: async () => [["1a2b-later"]],
      delayMs: 0,
      patienceMs: 60_000,
      emit,
    });
    for (const piece of pieces) {
      mask.push(Buffer.from(piece));
      await new Promise(setImmediate);
    }
    await mask.end();
    return emitted;
  }
  const text = "a first-1a2b-later\nfirst-1a2b first-1a2";
  const cuts = fc.uniqueArray(fc.nat(text.length)).map((at) => [0, ...at.sort((a, b) => a - b)]);
  await fc.assert(
    fc.asyncProperty(cuts, async (at) => {
      const pieces = at.map((start, index) => text.slice(start, at[index + 1]));
      expect((await through(pieces)).join("")).toBe("a [masked]\n[masked] first-1a2");
    }),
    { seed: 1 },
  );
  const lengths = async (guess) => (await through([`x\n${guess}`])).map(({ length }) => length);
  expect(await lengths("first-")).toEqual(await lengths("wrong-"));
});

test("the search finds the longest value that ends at each byte", () => {
  const word = (maxLength) => fc.string({ unit: fc.constantFrom("a", "é"), minLength: 1, maxLength, size: "max" });
  fc.assert(
    fc.property(fc.array(word(12)), word(60), (values, filler) => {
      const text = Buffer.from(filler + values.join(""));
      const search = new ValueSearch(values);
      // The text then lies across the end of the search's ring.
      for (let count = 0; count < 2 ** 15 - 40; count++) search.step(32);
      const longestAt = (end) =>
        Math.max(
          0,
          ...values.map((value) => (text.toString("utf8", 0, end).endsWith(value) ? Buffer.byteLength(value) : 0)),
        );
      expect([...text].map((byte) => search.step(byte))).toEqual([...text].map((_, at) => longestAt(at + 1)));
    }),
    { seed: 1 },
  );
});

test("output is withheld once its values can't all be known", async () => {
  const emit = vi.fn();
  const look = () => Promise.reject(new Problem("Too many."));
  const mask = new OutputMask({ values: [], look, delayMs: 0, patienceMs: 30, emit });
  mask.push(Buffer.from("DECOY\n"));
  await mask.end();
  expect([emit.mock.calls.join(""), mask.withheldFor]).toEqual(["", "Too many."]);
});

test("a value that a silent job read is masked after it has been replaced", async () => {
  vi.useFakeTimers({ toFake: ["performance", "setInterval", "clearInterval"] });
  onTestFinished(() => void vi.useRealTimers());
  const emit = vi.fn();
  let values = [["DECOY-first"]];
  const mask = new OutputMask({
    values: [],
    look: async () => values,
    glance: () => values,
    delayMs: 0,
    patienceMs: 30,
    emit,
  });
  vi.advanceTimersByTime(300);
  values = [["DECOY-second"]];
  mask.push(Buffer.from("DECOY-first DECOY-second\n"));
  await mask.end();
  expect(emit.mock.calls.join("")).toBe("[masked] [masked]\n");
});

test("a flood that waits to be masked loses whole lines from its middle, and says how much", () => {
  const [queue, chunk] = [new OutputQueue(), Buffer.from(`${"a".repeat(2 ** 20 - 5)}\nDECO`)];
  for (let count = 0; count < 64; count++) queue.push(chunk);
  const kept = Buffer.concat(queue.take());
  const at = kept.indexOf("[");
  const [note, count] = /^\[(\d+) bytes.*\n/.exec(kept.toString("latin1", at, at + 100));
  expect([kept[at - 1], kept.length - note.length + Number(count), queue.bytes]).toEqual([10, 2 ** 26, 0]);
});
