import { execFile, execFileSync } from "node:child_process";
import { existsSync, mkdirSync, realpathSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { describe, expect, test } from "vitest";
import { locate } from "../../scripts/system-packages.js";
import { UV } from "../../scripts/uv.js";
import { PROGRAMS } from "../support/programs.ts";
import { has, hasUv } from "../support/real-parts.ts";
import { startRegistry } from "../support/registries.ts";
import { canSandbox, startSandboxed } from "../support/sandboxed-machine.ts";
import { basicPair, HOST_CERTIFICATE, startHost } from "../support/test-host.ts";
import { scratchFolder } from "../unit/daemon/scratch.ts";

const MODULES = fileURLToPath(new URL("../../node_modules", import.meta.url));
const printedBy = (program, ...args) => execFileSync(program, args, { encoding: "utf8" }).trim();

/** The folders of the real programs, since a shim would look for them in the real home folder. */
const FOLDERS = {
  python: () => dirname(realpathSync(printedBy("python3", "-c", "import sys; print(sys.executable)"))),
  cargo: () => join(printedBy("rustc", "--print", "sysroot"), "bin"),
  part: (name) => dirname(locate(name)),
};

/** Installs one of this checkout's packages as `npm install --global --prefix ~/.local` would. */
const installed = (name, script) =>
  `mkdir -p ~/.local/{lib,bin}; cp -r '${join(MODULES, name)}' ~/.local/lib/tool; chmod +x ~/.local/lib/tool/${script}
   ln -s ../lib/tool/${script} ~/.local/bin/$(basename ${script} | cut -d. -f1); echo 'PATH=~/.local/bin:$PATH' > ~/.bash_profile`;
const PNPM = installed("pnpm", "bin/pnpm.cjs");

function writeAll(folder, files) {
  for (const [name, text] of Object.entries(files)) {
    mkdirSync(dirname(join(folder, name)), { recursive: true });
    writeFileSync(join(folder, name), text);
  }
}

/** The whole of loopback is allowed, so that no port is relayed and a tool must use the proxy. */
async function startOwner({ path = [], setUp = "", home = {}, project = {}, environment = {} }) {
  const ca = join(scratchFolder(), "ca.pem");
  writeFileSync(ca, HOST_CERTIFICATE);
  const PATH = [...path, dirname(process.execPath), "/usr/bin", "/bin"].join(":");
  const owner = await startSandboxed({ setUp, environment: { PATH, NODE_EXTRA_CA_CERTS: ca, ...environment } });
  writeAll(owner.machine.userHome, home);
  writeAll(owner.machine.workspace, project);
  await owner.machine.cli("allow", "127.0.0.1");
  return owner;
}

const withAnswer = (dependencies = { answer: "1" }) => ({ "package.json": JSON.stringify({ dependencies }) });
const npmrc = ({ urlWithLogin, address }) => ({
  ".npmrc": `registry=${urlWithLogin}/\n//${address}/:_authToken=DECOY\n`,
});
const CHILD_POM = `<project><modelVersion>4.0.0</modelVersion><artifactId>child</artifactId>
  <parent><groupId>test</groupId><artifactId>parent</artifactId><version>1</version></parent><name>\${project.description}</name></project>`;
const mirror = (url) => `<mirrors><mirror><id>corp</id><mirrorOf>*</mirrorOf><url>${url}</url></mirror></mirrors>`;

const TOOLS = [
  {
    name: "npm",
    kind: "npm",
    owner: ({ urlWithLogin }) => ({ environment: { npm_config_registry: urlWithLogin }, project: withAnswer() }),
    line: `npm install --no-audit && node -p 'require("answer")'`,
  },
  {
    name: "pnpm",
    kind: "npm",
    owner: (registry) => ({ setUp: PNPM, home: npmrc(registry), project: withAnswer() }),
    line: `pnpm install && node -p 'require("answer")'`,
  },
  {
    name: "Yarn 1",
    kind: "npm",
    owner: ({ urlWithLogin }) => ({
      setUp: installed("yarn", "bin/yarn.js"),
      home: { ".yarnrc": `registry "${urlWithLogin}"\n` },
      project: withAnswer(),
    }),
    line: `yarn install && node -p 'require("answer")'`,
  },
  {
    name: "Yarn 4",
    kind: "npm",
    tls: true,
    owner: ({ url }) => ({
      setUp: installed("@yarnpkg/cli-dist", "bin/yarn.js"),
      home: { ".yarnrc.yml": `npmScopes:\n  acme:\n    npmRegistryServer: "${url}"\n    npmAuthToken: DECOY\n` },
      project: withAnswer({ "@acme/answer": "1" }),
    }),
    line: `yarn install && yarn node -p 'require("@acme/answer")'`,
  },
  {
    name: "pip",
    kind: "python",
    tls: true,
    isHere: () => has("pip"),
    owner: ({ urlWithLogin }) => ({
      path: [FOLDERS.python()],
      home: { ".config/pip/pip.conf": `[global]\nindex-url = ${urlWithLogin}/simple\n` },
    }),
    line: "python3 -m pip install --target out answer && python3 out/answer.py",
  },
  {
    name: "uv",
    kind: "python",
    isHere: hasUv,
    owner: ({ urlWithLogin }) => ({
      path: [dirname(UV)],
      home: { ".config/uv/uv.toml": `[[index]]\nurl = "${urlWithLogin}/simple"\ndefault = true\n` },
    }),
    line: "uv venv --clear && uv pip install answer && .venv/bin/python -m answer",
  },
  {
    name: "Cargo",
    kind: "cargo",
    isHere: () => has("cargo"),
    owner: ({ url }) => ({
      path: [FOLDERS.cargo()],
      home: {
        ".cargo/config.toml": `source.crates-io.replace-with = "corp"\n[registries.corp]\nindex = "sparse+${url}/"\ntoken = "DECOY"\n`,
      },
      project: {
        "Cargo.toml": '[package]\nname = "app"\nversion = "1.0.0"\nedition = "2021"\n[dependencies]\nanswer = "1"\n',
        "src/main.rs": 'fn main() { println!("{}", answer::IT) }',
      },
    }),
    line: "cargo run",
  },
  {
    name: "Go",
    kind: "go",
    isHere: () => has("go"),
    owner: ({ urlWithLogin }) => ({
      path: [FOLDERS.part("go")],
      home: { ".config/go/env": `GOPROXY=${urlWithLogin},off\nGONOSUMDB=example.test\n` },
    }),
    line: "go mod download example.test/answer@v1.0.0 && cat $(go env GOMODCACHE)/example.test/answer@v1.0.0/it",
  },
  {
    name: "Maven",
    kind: "maven",
    tls: true,
    isHere: () => has("maven"),
    owner: ({ urlWithLogin }) => ({
      path: [FOLDERS.part("maven")],
      home: {
        ".m2/settings.xml": `<settings>${mirror(urlWithLogin)}<servers><server><id>corp</id><password>DECOY</password></server></servers></settings>`,
      },
      project: { "pom.xml": CHILD_POM },
    }),
    line: "mvn --batch-mode validate",
  },
  {
    name: "Gradle",
    kind: "maven",
    tls: true,
    isHere: () => has("gradle"),
    owner: ({ url }) => ({
      path: [FOLDERS.part("gradle")],
      home: {
        ".gradle/init.d/corp.gradle": `allprojects { repositories { maven { url "${url}"; credentials { password "DECOY" } } } }`,
      },
      project: {
        "build.gradle":
          "configurations { used }\ndependencies { used 'test:answer:1' }\nprintln configurations.used.singleFile.text",
      },
    }),
    line: "gradle --quiet help",
  },
];

/** Each of these is slow, and shares its kind of registry with a tool that is always tested. */
const SLOW = ["pnpm", "Yarn 1", "Gradle"];

describe.runIf(canSandbox && has("python3"))("in the sandbox", () => {
  const tools = TOOLS.filter(({ name }) => process.env.THOROUGH || !SLOW.includes(name));
  for (const { name, kind, tls, isHere = () => true, owner, line } of tools) {
    test.runIf(isHere())(
      `${name} installs from the owner's registry, with no credential and a cache that lasts`,
      async () => {
        const registry = await startRegistry(kind, { tls });
        const { inside, outside } = await startOwner(owner(registry));
        const listHome = () => outside("find ~ | sort");
        const homeBefore = listHome();

        expect(await inside(line)).toMatch(/\b42\b/);
        expect(registry.downloads()).toBeGreaterThan(0);
        registry.seen.length = 0;
        outside("rm -rf node_modules .yarn .pnp.* out target");
        expect(await inside(line, {}, { scope: "next" })).toMatch(/\b42\b/);
        expect(registry.downloads()).toBe(0);

        await inside("! { env; cat /.yarnrc.yml; grep -rh . /run/farhand/{settings,cache}; } 2>&1 | grep -a DECO[Y]");
        expect(listHome()).toBe(homeBefore);
      },
    );
  }

  test.runIf(process.env.THOROUGH)(
    "an install that the owner's pnpm made works in a job, and still works for the owner afterwards",
    async () => {
      const registry = await startRegistry("npm");
      const manifest = { scripts: { test: `node -p 'require("answer")'` }, dependencies: { answer: "1" } };
      const { machine, inside, outside } = await startOwner({
        setUp: PNPM,
        home: { ".npmrc": `registry=${registry.url}\nupdate-notifier=false\n` },
        project: { "package.json": JSON.stringify(manifest) },
      });
      // The registry is in this process, so the owner's commands must not block it.
      const asOwner = (line) =>
        promisify(execFile)("bash", ["-c", `~/.local/bin/pnpm ${line} --store-dir ../store`], {
          cwd: machine.workspace,
          env: machine.env,
        });
      await asOwner("install");
      const listStore = () => outside("find ../store -printf '%p %T@\\n' | sort");
      const storeBefore = listStore();

      expect(await inside("pnpm test")).toMatch(/^42$/m);
      expect(await inside(`pnpm install && pnpm add other && node -p 'require("other")'`)).toMatch(/^42$/m);
      expect(await inside("npm --version")).toMatch(/^[\d.]+\n$/);
      expect(listStore()).toBe(storeBefore);
      await asOwner("add @acme/answer");
      expect(existsSync(join(machine.workspace, "node_modules/@acme/answer"))).toBe(true);
    },
  );

  test("Node's own fetch uses the proxy, and a program can still choose its own dispatcher", async () => {
    const host = await startHost((_request, response) => response.end("42"));
    const { inside } = await startOwner({});
    const get = `fetch("https://127.0.0.1:${host.port}").then((answer) => answer.text()).then(console.log)`;
    expect(await inside(`node -e '${get}'`)).toBe("42\n");
    const own = `globalThis[Symbol.for("undici.globalDispatcher.1")] = { dispatch() { console.log("own"); process.exit() } }`;
    expect(await inside(`node -e '${own}; ${get}'`)).toBe("own\n");
  });

  test.runIf(has("maven"))("Maven sends a secret that its job names", async () => {
    const registry = await startRegistry("maven", {
      tls: true,
      accepts: (request) => basicPair(request) === "me:hunter2hunter2",
    });
    const login = `<servers><server><id>corp</id><username>me</username><password>\${env.TOKEN}</password></server></servers>`;
    const { inside, outside } = await startOwner({
      path: [FOLDERS.part("maven")],
      home: { ".m2/settings.xml": `<settings>${mirror(registry.url)}</settings>` },
      project: { "pom.xml": CHILD_POM, "login.xml": `<settings>${login}</settings>` },
    });
    const daemon = `'${process.execPath}' '${PROGRAMS["farhand-daemon"]}'`;
    outside(`printf hunter2hunter2 | ${daemon} secret set TOKEN --host ${registry.address} --store file`);
    expect(await inside("mvn --batch-mode --global-settings login.xml validate", { secrets: ["TOKEN"] })).toContain(
      "Building 42",
    );
  });

  test.runIf(has("gradle") && process.env.THOROUGH)(
    "Gradle builds in two scopes at once don't wait for each other's locks",
    async () => {
      const { brain, inside } = await startOwner({
        path: [FOLDERS.part("gradle")],
        project: { "slow/build.gradle": "println 'started'; sleep 600000", "quick/build.gradle": "println 42" },
      });
      const slow = brain.start("cd slow; gradle --quiet help");
      await expect.poll(() => brain.report(slow)?.text).toContain("started");
      expect(await inside("cd quick; gradle --quiet help", {}, { scope: "other" })).toMatch(/^42$/m);
    },
  );

  test("toolchains that the owner has downloaded are found where a job's tools look, until they are removed", async () => {
    const downloads = {
      ".gradle/wrapper/dists/gradle-9-bin/hash/gradle-9/it":
        "$GRADLE_USER_HOME/wrapper/dists/gradle-9-bin/hash/gradle-9/it",
      ".m2/wrapper/dists/apache-maven-3/hash/it": "$MAVEN_USER_HOME/wrapper/dists/apache-maven-3/hash/it",
      ".cache/node/corepack/v1/pnpm/9.0.0/it": "$COREPACK_HOME/v1/pnpm/9.0.0/it",
      ".local/share/pnpm/.tools/pnpm/9.0.0/it": "$PNPM_HOME/.tools/pnpm/9.0.0/it",
      ".local/share/uv/python/cpython-3/bin/it": "$UV_PYTHON_INSTALL_DIR/cpython-3/bin/it",
      ".pyenv/versions/3/it": "~/.pyenv/versions/3/it",
      ".sdkman/candidates/java/21/it": "~/.sdkman/candidates/java/21/it",
    };
    const decoys = [
      ".gradle/gradle.properties",
      ".m2/settings-security.xml",
      ".local/share/uv/credentials/credentials.toml",
    ];
    const { inside, outside, refused } = await startOwner({
      home: Object.fromEntries([
        ...Object.keys(downloads).map((path) => [path, "x"]),
        ...decoys.map((path) => [path, "DECOY"]),
      ]),
    });
    expect(await inside(`cat ${Object.values(downloads).join(" ")}; mkdir $COREPACK_HOME/v1/pnpm/10.0.0`)).toBe(
      "xxxxxxx",
    );
    await refused([...decoys.map((path) => `cat ~/${path}`), "echo > $COREPACK_HOME/v1/pnpm/9.0.0/it"]);

    // A change to a settings file has everything looked at again.
    outside("rm -r ~/.cache/node/corepack/v1/pnpm/9.0.0; touch ~/.npmrc");
    expect(await inside("ls $COREPACK_HOME/v1/pnpm")).toBe("10.0.0\n");
  });

  test("a link that a job leaves in the cache doesn't lead the keeper to write elsewhere", async () => {
    const { machine, inside, outside } = await startOwner({ home: { "kept/config.toml": "mine" } });
    const kept = join(machine.userHome, "kept");
    await inside(`ln -sf ${kept}/config.toml $CARGO_HOME/; rm -r $GRADLE_USER_HOME; ln -s ${kept} $GRADLE_USER_HOME`);
    await inside("grep -q Farhand $CARGO_HOME/config.toml");
    expect(outside("ls ~/kept; cat ~/kept/*")).toBe("config.toml\nmine");
  });
});
