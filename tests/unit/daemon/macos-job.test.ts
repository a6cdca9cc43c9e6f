/** The parts of a macOS job that are plain files and variables, and so run anywhere. */
import { spawnSync } from "node:child_process";
import { once } from "node:events";
import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { request } from "node:http";
import { createServer } from "node:net";
import { basename, dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, onTestFinished, test, vi } from "vitest";
import { farhandHome } from "../../../common/home.ts";
import { makeStateFolder, statePaths } from "../../../daemon/jobs/state-folder.ts";
import { moveSharedFolders, stateFolders } from "../../../daemon/jobs/work-folders.ts";
import { explainFailure } from "../../../daemon/link/hops.ts";
import { ownFolderOf } from "../../../daemon/policy/own-folder.ts";
import { startGhRelay } from "../../../daemon/sandbox/macos/gh-relay.ts";
import { macosEnvironment } from "../../../daemon/sandbox/macos/job-environment.ts";
import { JobFolder, removeDeadLinks } from "../../../daemon/sandbox/macos/job-folder.ts";
import { surveySystem } from "../../../daemon/sandbox/view/system-survey.ts";
import { startHost } from "../../support/test-host.ts";
import { STARS, startEgress, VALUE } from "../egress/rig.ts";
import { scratchFolder } from "./scratch.ts";

function put(path, content = "") {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, content);
}

/** Makes this process take itself for a Mac's, and gives the owner's home. */
function onAMac() {
  const home = scratchFolder();
  const platform = vi.spyOn(process, "platform", "get").mockReturnValue("darwin");
  vi.stubEnv("HOME", home).stubEnv("FARHAND_HOME", "");
  onTestFinished(() => {
    platform.mockRestore();
    vi.unstubAllEnvs();
  });
  return home;
}

const viewOf = (accesses) => ({
  rules: new Map(Object.entries(accesses).map(([path, access]) => [path, { path, access }])),
  links: [],
});

test("new task folders, temporary folders and caches have no space in their paths, and are closed to other jobs", () => {
  const owner = onAMac();
  for (const home of [farhandHome(), join(owner, "My Farhand")]) {
    const paths = statePaths(home);
    makeStateFolder(paths);
    for (const folder of [ownFolderOf("t1", home), paths.scopes, paths.caches]) {
      expect(folder).not.toContain(" ");
      expect(stateFolders(home).some((closed) => folder.startsWith(`${closed}/`))).toBe(true);
    }
  }
  expect(ownFolderOf("t1", farhandHome())).toBe(join(owner, ".farhand/folders/t1"));
  expect(ownFolderOf("t1", join(owner, "My Farhand"))).not.toBe(ownFolderOf("t1", farhandHome()));
  expect(ownFolderOf("t1", join(owner, "plain"))).toBe(join(owner, "plain/folders/t1"));
});

test("what version 0.1.0 left in Application Support stays whole, and its caches move once no keeper runs", () => {
  const home = join(onAMac(), "Library/Application Support/farhand");
  for (const file of ["folders/old/shop/a", "daemon/scopes/s01/tmp/b", "daemon/caches/owner/c"]) put(join(home, file));
  const has = () => {
    const { scopes, caches } = statePaths();
    const files = [join(ownFolderOf("old", home), "shop/a"), join(scopes, "s01/tmp/b"), join(caches, "owner/c")];
    return files.map((file) => existsSync(file) && (file.startsWith(home) ? "in place" : "moved"));
  };
  put(join(home, "daemon/keepers/k1.lock"));
  moveSharedFolders(statePaths());
  expect(has()).toEqual(["in place", "in place", "in place"]);

  moveSharedFolders({ home, keepers: scratchFolder() });
  expect(has()).toEqual(["in place", "moved", "moved"]);
  expect(statePaths().policy).toBe(join(home, "policy.toml"));
});

test("a scope's jobs share a TMPDIR that has room for a socket, however long its real path is", async () => {
  const tmp = join(onAMac(), "x".repeat(120));
  mkdirSync(tmp);
  const systemTmp = scratchFolder();
  const [first, second, other] = [tmp, tmp, systemTmp].map(
    (folder) => macosEnvironment({}, new JobFolder(folder, systemTmp), viewOf({})).TMPDIR,
  );
  expect([second === first, other === first, realpathSync(first)]).toEqual([true, false, tmp]);
  // No longer than macOS's own, which programs are built to fit.
  expect(first.replace(systemTmp, "/private/tmp").length).toBeLessThanOrEqual(49);
  const server = createServer().listen(`${first}server.sock`);
  await once(server, "listening");
  expect(readdirSync(tmp)).toEqual(["server.sock"]);
  server.close();
});

test("what a dead keeper left in /tmp is cleared, and a live one's is kept", async () => {
  const systemTmp = scratchFolder();
  const shared = join(systemTmp, `farhand-${process.getuid()}`);
  mkdirSync(shared, { mode: 0o700 });
  const [dead, live] = [spawnSync("true").pid, process.ppid].map((pid) => `job-${pid}-abc`);
  for (const name of [dead, live]) put(join(shared, name, "home/file"));
  symlinkSync(join(systemTmp, "gone"), join(shared, "link"));
  const own = basename(new JobFolder(undefined, systemTmp).place.path);
  await expect.poll(() => readdirSync(shared).sort()).toEqual([live, own].sort());
});

test("the link to a discarded scope's temporary folder is removed, and another scope's is kept", () => {
  const systemTmp = scratchFolder();
  const [discarded, kept] = [scratchFolder(), scratchFolder()].map((tmp) => new JobFolder(tmp, systemTmp).tmpLink);
  rmSync(realpathSync(discarded), { recursive: true });
  removeDeadLinks(dirname(kept));
  expect(readdirSync(dirname(kept)).filter((name) => !name.startsWith("job-"))).toEqual([basename(kept)]);
});

test("a link in the place of Farhand's folder in /tmp is refused", () => {
  const systemTmp = scratchFolder();
  symlinkSync(scratchFolder(), join(systemTmp, `farhand-${process.getuid()}`));
  expect(() => new JobFolder(undefined, systemTmp)).toThrow(/not a folder of this user's alone/);
});

test("a job's home has the owner's toolchains and workspaces, none of their settings, and goes without harming them", async () => {
  const owner = onAMac();
  for (const file of [".rustup/settings.toml", "code/a", ".config/gh/config.yml", "Library/b", ".cache/node/c"])
    put(join(owner, file), "owner's");
  const opened = { ".rustup": "read", code: "write", "code/.env": "hidden", Library: "read", ".cache/node": "read" };
  const view = viewOf(Object.fromEntries(Object.entries(opened).map(([name, access]) => [join(owner, name), access])));
  const own = new JobFolder(undefined, scratchFolder());
  own.fillHome(view, scratchFolder());

  const { HOME } = macosEnvironment({ HOME: owner }, own, view);
  expect(readdirSync(HOME).sort()).toEqual([".cache", ".rustup", "Library", "code"]);
  expect(readFileSync(join(HOME, ".cache/node/c"), "utf8")).toBe("owner's");
  await own.remove();
  expect([existsSync(HOME), existsSync(join(owner, "code/a")), readdirSync(join(owner, "Library"))]).toEqual([
    false,
    true,
    ["b"],
  ]);
});

test("where a workspace covers the owner's home, ~ stays that home and only settings move", () => {
  const owner = onAMac();
  const own = new JobFolder(undefined, scratchFolder());
  const env = macosEnvironment({ HOME: owner, GODEBUG: "profile's" }, own, viewOf({ [owner]: "write" }));
  expect(env).toMatchObject({ HOME: owner, GODEBUG: "profile's", XDG_CONFIG_HOME: join(own.home, ".config") });
  expect(env.GH_CONFIG_DIR.startsWith(own.place.path)).toBe(true);
});

test("gh's plain requests get the job's secret over TLS, and no host that the policy lacks", async () => {
  const host = await startHost();
  const rig = await startEgress({ secrets: { TOKEN: { hosts: [`api.test:${host.port}`] } } });
  const job = await rig.admit(["TOKEN"]);
  const folder = scratchFolder();
  onTestFinished(await startGhRelay(folder, job.env.HTTPS_PROXY));
  const socketPath = JSON.parse(/http_unix_socket: (.*)/.exec(readFileSync(join(folder, "config.yml"), "utf8"))[1]);
  const post = async (name) => {
    const headers = { host: `${name}:${host.port}`, authorization: `token ${job.env.TOKEN}` };
    const [answer] = await once(
      request({ socketPath, method: "POST", path: "/graphql", headers }).end("{}"),
      "response",
    );
    return [answer.statusCode, await text(answer)];
  };

  expect(await post("api.test")).toEqual([200, expect.stringContaining(`token ${STARS}`)]);
  expect(await post("other.test")).toEqual([403, expect.stringContaining("refused other.test")]);
  expect(host.seen.map(({ url, headers, body }) => [url, headers.authorization, `${body}`])).toEqual([
    ["/graphql", `token ${VALUE}`, "{}"],
  ]);
  expect(host.seen[0].headers).not.toHaveProperty("proxy-authorization");
});

test("a program that refuses the proxy's CA gets the cause in its job's reason", async () => {
  const host = await startHost();
  const job = await (await startEgress({ secrets: { TOKEN: { hosts: [`api.test:${host.port}`] } } })).admit(["TOKEN"]);
  await job.sh(`curl -s https://api.test:${host.port}/`);
  expect(job.refusals()).toEqual([]);
  await job.sh(`curl -s --cacert host.pem https://api.test:${host.port}/`);
  await expect.poll(job.refusals).toEqual([expect.stringMatching(/refused the certificate .* api\.test .* Go before/)]);
});

test("the selected Xcode is readable whole, whatever its name", () => {
  const root = scratchFolder();
  put(join(root, "Xcode-beta.app/Contents/Developer/usr/bin/git"));
  symlinkSync(join(root, "Xcode-beta.app/Contents/Developer"), join(root, "xcode_select_link"));
  const around = { userHome: "/nobody", isWritable: () => false, isHidden: () => false };
  const readable = surveySystem([join(root, "xcode_select_link")], around).readable.map(({ real }) => real);
  expect(readable).toContain(join(root, "Xcode-beta.app"));
  expect(readable).not.toContain(root);
});

test("on macOS alone, a brain that can't be reached names the Local Network setting", () => {
  const unreachable = Object.assign(new Error("connect EHOSTUNREACH"), { code: "EHOSTUNREACH" });
  vi.spyOn(process, "platform", "get").mockReturnValue("linux");
  expect(explainFailure(unreachable)).toBe("the network has no route to it");
  onAMac();
  for (const error of [unreachable, new AggregateError([new Error("other"), unreachable])])
    expect(explainFailure(error)).toContain("Privacy & Security > Local Network");
  expect(explainFailure(new Error("other"))).toBe("other");
});

test.each([
  ["Error: listen EPERM: operation not permitted 127.0.0.1", "macos_any_port"],
  ["httptest: listen tcp6 [::1]:0: bind: operation not permitted", "macos_any_port"],
  ["tls: failed to verify certificate: x509: OSStatus -26276", 'the profile "macos-trust"'],
  ["after connection broken by 'SSLError(SSLCertVerificationError('OSStatus -26276'))'", "legacy-certs"],
  ["bash: /tmp/out.txt: Operation not permitted", "Use $TMPDIR"],
  ["bash: /bin/ps: Operation not permitted", "setuid"],
])("a macOS job that fails with %j is told about %s", async (output, remedy) => {
  onAMac();
  vi.resetModules();
  const { denialsIn } = await import("../../../daemon/sandbox/denials.ts");
  const bounds = { isWithheld: () => false, inWorkspace: () => false };
  const view = viewOf({ "/bin": "read", "/usr": "read" });
  expect(denialsIn(output, { view, bounds, cwd: "/usr", failed: true })).toEqual([expect.stringContaining(remedy)]);
});
