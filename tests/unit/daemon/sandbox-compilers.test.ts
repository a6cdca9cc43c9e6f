import { spawnSync } from "node:child_process";
import fc from "fast-check";
import { expect, test } from "vitest";
import { evalScript } from "../../../daemon/processes/shell-order.ts";
import { planMounts } from "../../../daemon/sandbox/linux/mounts.ts";
import { remedyFor } from "../../../daemon/sandbox/linux/tools.ts";
import { seatbeltProfile } from "../../../daemon/sandbox/macos/seatbelt-profile.ts";

const SEEDED = { seed: 1, numRuns: 300 };
const hostileName = fc
  .array(
    fc.constantFrom('"', "\\", "\n", "\r", "\x7f", ")", "(allow default)", ";", "#|", "'", "$(x)", " ", "é", "--bind"),
    {
      minLength: 1,
    },
  )
  .map((parts) => parts.join(""));

function viewWith(name) {
  const rules = [
    ["/usr", "read", true],
    ["/w", "write", true],
    [`/w/${name}/.env`, "hidden", false],
    ["/w/r/.git/hooks", "read", true],
    ["/w/state", "hidden", true],
  ].map(([path, access, isFolder]) => [path, { path, access, isFolder, why: "profile" }]);
  const guards = [{ path: "/w/r/.git/commondir", folder: "/w/r/.git", why: "runs-outside" }];
  return { rules: new Map(rules), links: [{ path: "/bin", target: "usr/bin" }], guards };
}

const places = [{ source: "/w/state/tmp", path: "/w/state/tmp", access: "write" }];
const seatbelt = (name) => seatbeltProfile({ view: viewWith(name), places, ports: [], proxyPort: 5000 });
const mounts = (view) =>
  planMounts({ view, places: [], userHome: "/home/me", coverFolder: "/own", standInFor: () => "/own/stand-in" });

/** Splits a profile as Seatbelt's reader would: its strings, and everything else. */
function read(profile) {
  const STRING = /"((?:[^"\\]|\\.)*)"/gs;
  const character = (_, hex, plain) => plain ?? String.fromCharCode(Number.parseInt(hex, 16));
  const strings = [...profile.matchAll(STRING)].map(([, text]) => text.replace(/\\(?:x(\w\w)|(.))/g, character));
  return { strings, code: profile.replace(STRING, "TEXT") };
}

test("no file name changes anything in a Seatbelt profile but its own strings", () => {
  const plain = read(seatbelt("plain"));
  fc.assert(
    fc.property(hostileName, (name) => {
      const { strings, code } = read(seatbelt(name));
      expect(code).toBe(plain.code);
      expect(strings.sort()).toEqual(plain.strings.map((text) => text.replace("plain", () => name)).sort());
    }),
    SEEDED,
  );
});

test("bubblewrap gets an allowlist, and `mount` the restrictions in it, with the folders above them pinned", () => {
  const { args, covers } = mounts(viewWith("a"));
  const short = (words) => words.join(" ").replaceAll("/run/farhand/.covers", "~");
  expect(short(args).split(/ (?=--)/)).toEqual([
    ...["--dev /dev", "--proc /proc", "--ro-bind /usr /usr", "--bind /w /w", "--tmpfs /home/me", "--tmpfs /var/tmp"],
    ...["--symlink usr/bin /bin", "--ro-bind /own ~/files", "--ro-bind /w ~/0", "--remount-ro /"],
  ]);
  expect(covers.map(short)).toEqual([
    "~/files/stand-in /./w/a/.env none rbind",
    "~/0/r/.git/hooks /./w/r/.git/hooks none rbind",
    "farhand-cover /./w/state tmpfs ro,nosuid,nodev,mode=0755",
    ...["r/.git", "r", "a"].map((pin) => `~/files /.~/0/${pin} none rbind`),
    "farhand-cover /.~ tmpfs ro,nosuid,nodev,mode=0755",
  ]);
});

test("a view with more grants than can be mounted is refused, not cut short", () => {
  const view = viewWith("a");
  for (let n = 0; n < 2000; n++) view.rules.set(`/${n}`, { path: `/${n}`, access: "read" });
  expect(() => mounts(view)).toThrow(/more folders than a sandbox can hold.*fewer, larger/s);
});

test.runIf(process.platform === "linux")("any value reaches a confined command's environment as it is", () => {
  fc.assert(
    fc.property(hostileName, (value) => {
      const script = evalScript({ line: 'printf %s "$VALUE"', cwd: "/", env: { VALUE: value } }).split("\n")[1];
      expect(spawnSync("bash", ["--norc", "-c", script], { encoding: "utf8" }).stdout).toBe(value);
    }),
    { ...SEEDED, numRuns: 30 },
  );
});

test.each([
  [
    "kernel/apparmor_restrict_unprivileged_userns",
    "1",
    /\/usr\/bin\/bwrap flags=\(unconfined\) { userns, }.*apparmor_parser -r/,
  ],
  ["kernel/unprivileged_userns_clone", "0", /kernel.unprivileged_userns_clone=1/],
  ["user/max_user_namespaces", "0", /user.max_user_namespaces=\d+/],
])("with %s at %s, the remedy is the command that changes it", (setting, value, fix) => {
  expect(remedyFor("/usr/bin/bwrap", (name) => (name === setting ? value : undefined))).toMatch(fix);
});
