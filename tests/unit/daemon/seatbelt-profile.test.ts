import { expect, test } from "vitest";
import { isWithin, loadProfile } from "../../../daemon/policy/profile.ts";
import { seatbeltProfile } from "../../../daemon/sandbox/macos/seatbelt-profile.ts";
import { fitView } from "../../../daemon/sandbox/view/fit-view.ts";
import { deciderFor } from "./seatbelt-reader.ts";

const [W, TMP, SHARED] = ["/Users/me/w", "/Users/me/w/state/scope/tmp", "/private/tmp/farhand-501"];
const rules = [
  ["/usr", "read"],
  [W, "write"],
  [`${W}/a/.env`, "hidden"],
  [`${W}/a/docker.sock`, "hidden"],
  [`${W}/r/.git/hooks`, "read"],
  [`${W}/secrets`, "hidden"],
  [`${W}/state`, "hidden"],
].map(([path, access]) => [path, { path, access, why: "profile" }]);
const whole = { rules: new Map(rules), links: [], guards: [{ path: `${W}/r/.git/commondir`, folder: `${W}/r/.git` }] };
const view = fitView(whole, { tooLarge: [`${W}/data`], favoured: [`${W}/data/3`], roots: [W] });
const places = [
  { path: TMP, access: "write" },
  { path: `${SHARED}/job-1`, access: "write" },
  { path: "/private/var/folders/a/T/agent", access: "read", connects: true },
];
const decider = (fields = {}) =>
  deciderFor(seatbeltProfile({ view, places, tmpLink: `${SHARED}/link`, ports: [], proxyPort: 5000, ...fields }));

test.each([
  ["file-write-create", `${W}/new`, "allow"],
  ["file-write-data", "/usr/bin/git", "EPERM"],
  ["file-read-data", `${W}/a/.env`, "EPERM"],
  ["file-read-metadata", `${W}/a/.env`, "allow"],
  ["file-link", `${W}/a/.env`, "EPERM"],
  ["file-write-unlink", `${W}/a`, "EPERM"],
  ["file-read-metadata", `${W}/secrets/key`, "ENOENT"],
  ["file-write-create", `${W}/secrets/key`, "EPERM"],
  ["file-read-metadata", `${W}/data/1`, "EPERM"],
  ["file-write-data", `${W}/data/3/rows`, "allow"],
  ["file-write-create", `${W}/r/.git/hooks/pre-commit`, "EPERM"],
  ["file-write-create", `${W}/r/.git/commondir`, "EPERM"],
  ["file-write-unlink", `${W}/r/.git`, "EPERM"],
  ["file-read-data", `${W}/state/identity.json`, "ENOENT"],
  ["file-write-create", `${TMP}/file`, "allow"],
  ["file-write-unlink", TMP, "EPERM"],
  ["file-read-data", "/Users/me/.config/gh/config.yml", "ENOENT"],
  ["file-read-data", "/Users/me/Library/Keychains/login.keychain-db", "ENOENT"],
  ["file-read-data", "/Users/me", "EPERM"],
  ["file-read-metadata", "/Users/me", "allow"],
  ["file-read-metadata", `${SHARED}/link`, "allow"],
  ["file-write-unlink", `${SHARED}/link`, "EPERM"],
  ["file-read-data", `${SHARED}/job-2/gh/config.yml`, "ENOENT"],
  ["file-write-create", "/private/var/folders/a/T/xcrun_db", "EPERM"],
  ["file-write-create", "/private/var/tmp/sh-thd-123", "allow"],
  ["file-write-create", "/private/var/tmp/other", "EPERM"],
  ["file-read-data", "/private/var/tmp", "ENOENT"],
  ["file-read-data", "/dev/stdin", "allow"],
  ["file-write-data", "/dev/stdout", "allow"],
  ["file-write-data", "/dev/stderr", "allow"],
  ["file-write-data", "/dev/ptmx", "allow"],
  ["pseudo-tty", "", "allow"],
  ["file-ioctl", "/dev/ttys003", "allow"],
  ["file-write-data", "/dev/ttys003", "EPERM"],
  ["network-bind", `${TMP}/server.sock`, "allow"],
  ["network-bind", `${W}/tmp/server.sock`, "allow"],
  ["network-outbound", `${W}/a/docker.sock`, "EPERM"],
  ["network-outbound", `${SHARED}/job-2/gh/proxy.sock`, "EPERM"],
  ["network-outbound", "/private/var/folders/a/T/agent/sock", "allow"],
  ["network-bind", "/private/var/folders/a/T/agent/sock", "EPERM"],
  ["network-outbound", "/private/tmp/com.apple.launchd.abc/Listeners", "EPERM"],
  ["network-outbound", "/private/var/run/mDNSResponder", "EPERM"],
  ["process-info-pidinfo", "same-sandbox", "allow"],
  ["process-info-pidinfo", "others", "EPERM"],
  ["sysctl-read", "kern.procargs2", "EPERM"],
])("a Seatbelt profile answers %s on %s with %s", (operation, subject, answer) => {
  expect(decider()(operation, subject)).toBe(answer);
});

test("no setting opens the keychain, other applications or the owner's temporary folder", () => {
  const decide = decider({ trustService: true, anyPort: true });
  const closed = `SecurityServer securityd.xpc coreservices.launchservicesd pasteboard.1 cfprefsd.agent dnssd.service
    bsd.dirhelper system.opendirectoryd.membership`;
  expect(closed.split(/\s+/).filter((name) => decide("mach-lookup", `com.apple.${name}`) === "allow")).toEqual([]);
  expect(decide("appleevent-send", "")).toBe("EPERM");
  expect(decide("network-outbound", "example.test:443")).toBe("EPERM");
});

test("a job gets the proxy, its own ports and the trust service only as its profile and network allow", () => {
  const open = (fields) => {
    const decide = decider({ ports: [3000], machinePorts: [5432], ...fields });
    const ports = (operation) =>
      [3000, 5000, 5432, 9999].filter((n) => decide(operation, `localhost:${n}`) === "allow");
    return [ports("network-outbound"), ports("network-bind"), decide("mach-lookup", "com.apple.trustd.agent")];
  };
  const all = [3000, 5000, 5432, 9999];
  expect(open({})).toEqual([[3000, 5000, 5432], [3000], "EPERM"]);
  expect(open({ trustService: true, anyPort: true })).toEqual([all, all, "allow"]);
  expect(open({ trustService: true, anyPort: true, proxyPort: undefined })).toEqual([[], [], "EPERM"]);
});

test("a profile that opens more on macOS needs approval", () => {
  const usual = loadProfile("workspace", "");
  const opened = ["trustService", "anyPort"].map((name) => ({ ...usual, macos: { ...usual.macos, [name]: true } }));
  expect(opened.map((laxer) => isWithin(laxer, usual))).toEqual([false, false]);
  expect(opened.map((laxer) => isWithin(usual, laxer))).toEqual([true, true]);
});
