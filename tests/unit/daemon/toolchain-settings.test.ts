import { spawnSync } from "node:child_process";
import { parse } from "smol-toml";
import { expect, test } from "vitest";
import { javaOptions } from "../../../daemon/processes/java-options.ts";
import { registryVariables } from "../../../daemon/processes/registry-variables.ts";
import { cargoSetup } from "../../../daemon/sandbox/toolchains/cargo.ts";
import { mavenSetup } from "../../../daemon/sandbox/toolchains/maven.ts";
import { pipSetup, uvSetup } from "../../../daemon/sandbox/toolchains/python.ts";
import { yarnBerrySetup } from "../../../daemon/sandbox/toolchains/yarn-berry.ts";
import { has } from "../../support/real-parts.ts";

/** The files that a job gets, when each of the owner's files holds `text`. */
async function filesFrom(setUp, text) {
  const shared = [];
  const share = (_name, content) => shared.push(content) && { source: "/shared", path: "/shared" };
  const { cacheFiles = {} } = await setUp({ read: () => text, share, variables: {}, proxyPort: 1 });
  return [...shared, ...Object.values(cacheFiles)].join("");
}

test("a list of registries keeps its order, names and separators, and loses its credentials", () => {
  const variables = {
    GOPROXY: "https://me:p,w@a.example|https://b.example/go?token=x,direct",
    UV_INDEX: "corp=https://me:pw@a.example/simple https://b.example/",
    CARGO_REGISTRIES_CORP_INDEX: "sparse+https://token@a.example/index/",
    CARGO_REGISTRIES_CORP_TOKEN: "token",
    npm_config_registry: "https://a.example/@acme/",
  };
  expect(registryVariables(variables)).toEqual({
    GOPROXY: "https://a.example|https://b.example/go,direct",
    UV_INDEX: "corp=https://a.example/simple https://b.example/",
    CARGO_REGISTRIES_CORP_INDEX: "sparse+https://a.example/index/",
    npm_config_registry: "https://a.example/@acme/",
  });
});

test.each([
  "me:DECOY",
  "DECOY",
  "me:DE/COY",
  "DECOY/x",
  "DECOY/",
  "me:1#DECOY",
  "me:1?DECOY",
  "me:a@DECOY",
  "me:DE COY x",
])("no part of the credentials %s reaches a job", (credentials) => {
  const kept = registryVariables({ PIP_INDEX_URL: `https://${credentials}@a.example/simple` });
  expect(JSON.stringify(Object.values(kept))).not.toMatch(/COY/i);
});

test("a token in the path of a registry's address is withheld, and an ordinary path stays", () => {
  const kept = (address) => registryVariables({ PIP_INDEX_URL: address }).PIP_INDEX_URL;
  for (const [address, token] of [
    ["https://npm-proxy.fury.io/%/acme/", "plainletters"],
    ["https://dl.cloudsmith.io/%/acme/repo/python/simple/", "AbcdEfghIjkl"],
    ["https://www.myget.org/F/acme/auth/%/npm/", "aaaaaaaa-bbbb-cccc-dddd-eeeeeeeeeeee"],
    ["https://a.example/%/simple", "9f86d081884c7d659a2feaa0c55ad015"],
    ["https://a.example/repo/%", "tok_Zx8-qLmN3-vB7kQ2"],
  ])
    expect(kept(address.replace("%", token))).toBe(address.replace("%", "token-withheld-by-farhand"));
  for (const address of [
    "https://dl.cloudsmith.io/public/acme/repo/python/simple/",
    "https://a.example/artifactory/api/pypi/AcmeInternalReleases2024/pytorch-cu121-py311/simple",
    "https://gitlab.com/api/v4/projects/12345678/packages/pypi/simple",
    "https://pkgs.dev.azure.com/acme/3f2504e0-4f89-11d3-9a0c-0305e82c3301/_packaging/feed/pypi/simple/",
  ])
    expect(kept(address)).toBe(address);
});

test("Maven gets mirrors and repositories as text, and nothing else of the owner's settings", async () => {
  const settings = await filesFrom(
    mavenSetup,
    `<?xml version="1.0"?><settings>
      <!-- <mirrors><mirror><url>https://DECOY.example</url></mirror></mirrors> -->
      <mirrors>
        <mirror><id><![CDATA[a</id>&]]></id><url>https://me:DECOY@a.example/m2</url><mirrorOf>*</mirrorOf></mirror>
        <mirror><id>DECOY</id><url>file:///srv/m2</url></mirror>
      </mirrors>
      <profiles><profile><id>p</id><properties><id>DECOY</id></properties>
        <repositories><repository><id>r</id><url>https://b.example</url></repository></repositories>
      </profile></profiles>
      <proxies><proxy><password>DECOY</password></proxy></proxies>
    </settings>`,
  );
  expect(settings).toContain("<id>a&#60;/id&#62;&#38;</id><url>https://a.example/m2</url>");
  expect(settings).toContain("<repository><id>r</id><url>https://b.example</url></repository>");
  expect(settings).not.toMatch(/DECOY/i);
});

test("Cargo isn't sent to a replacement that jobs can't read", async () => {
  const owners = 'source.crates-io.replace-with = "vendor"\nsource.vendor.directory = "/srv/vendor"';
  expect(parse(await filesFrom(cargoSetup, owners)).source).toEqual({});
});

test("pip's settings may go on over several lines", async () => {
  const owners = "[install]\nextra_index_url =\n  https://me:DECOY@a.example\n  https://b.example\nproxy = DECOY\n";
  expect(await filesFrom(pipSetup, owners)).toBe("[global]\nextra-index-url = https://a.example https://b.example\n");
});

test.each(["<settings><mirrors><", "= [", "index = 1\nsource = [1]\npip = 'x'", "npmScopes: [a, {b: ~}]", "\0"])(
  "a settings file that holds %j stops no job",
  async (text) => {
    for (const setUp of [cargoSetup, mavenSetup, pipSetup, uvSetup, yarnBerrySetup]) {
      await expect(filesFrom(setUp, text)).resolves.toBeTypeOf("string");
    }
  },
);

test.runIf(has("java"))("a path with spaces and quotes reaches the JVM whole", () => {
  const path = `/a b/it's "c"/d\\e`;
  const env = { PATH: process.env.PATH, JAVA_TOOL_OPTIONS: javaOptions({ where: path }) };
  const { stderr } = spawnSync("java", ["-XshowSettings:properties", "-version"], { env, encoding: "utf8" });
  expect(stderr).toContain(`where = ${path}\n`);
});
