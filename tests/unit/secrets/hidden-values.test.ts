import fc from "fast-check";
import { expect, test } from "vitest";
import { credentialsIn, privateTextsIn } from "../../../daemon/policy/credential-values.ts";
import { masked, OutputMask, searchFor } from "../../../daemon/secrets/output-mask.ts";

const shown = (text, values) => masked(Buffer.from(text), searchFor(values)).toString();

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
  ["settings.xml", "<password>DECOY</password>"],
  ["nuget.config", '<add key="ClearTextPassword" value="DECOY-1a2b" />'],
  ["config", "\turl = https://ghp_DECOY1234567890ab@example.com/a/b.git"],
  ["config", "\turl = https://DECOY1234567890abcdef:x-oauth-basic@example.com/a/b.git"],
  ["config", "\turl = https://example.com/a/b.git?private_token=DECOY-1a2b"],
  ["config", '[url "https://oauth2:DECOY-1a2b@example.com/"]'],
  ["config", "\textraheader = AUTHORIZATION: basic DECOY1a2b=="],
  ["config", '\thelper = "!f() { echo username=me; echo password=DECOY-1a2b; }; f"'],
  [".netrc", "machine example.com login me password DECOY"],
])("the credential in %s is found: %j", (name, text) => {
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
  ["config", "\thelper = store\n\tsigningkey = 3AA5C34371567BD2\n\tmerge = refs/heads/fix-password-2"],
])("plain settings in %s are no credential: %j", (name, text) => {
  expect(credentialsIn(name, text)).toEqual([]);
});

test("a hidden file's common words are masked only where its whole line shows", () => {
  const file = "NODE_ENV=production\nPORT=8080\nDB_PASSWORD=postgres\nAPP=MyShop\nAPI_KEY=sk_live_4eC39Hq\n";
  const values = privateTextsIn(".env", file);
  expect(shown(file, values)).toBe("NODE_ENV=production\nPORT=8080\n[masked]\n[masked]\nAPI_KEY=[masked]\n");
  expect(shown("MyShop runs postgres in production", values)).toBe("MyShop runs postgres in production");
});

test("values are masked however the output is cut, and a guess at one is held back like any other text", async () => {
  async function through(pieces) {
    const emitted = [];
    const emit = (bytes) => emitted.push(Buffer.from(bytes).toString());
    const mask = new OutputMask({ values: ["first-1a2b"], look: async () => ["1a2b-later"], patienceMs: 60_000, emit });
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
