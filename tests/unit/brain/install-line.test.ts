import { readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { installLine } from "../../../brain/machines/install-line.ts";
import { filesFor, manifestSchema } from "../../../common/daemon-package.ts";

const built = () => JSON.parse(readFileSync(new URL("../../../dist/installer/manifest.json", import.meta.url), "utf8"));

test("no address puts into the line a character that sh, zsh or PowerShell would act on", () => {
  const where = { url: "HTTPS://brain.test/a'b\"$(c)`d`!\\ \u201de/", addresses: ["[::1]:7421"] };
  const [, script] = /^node -e "([^"]*)" farhand1_x$/.exec(installLine(Buffer.from(""), "farhand1_x", where));
  expect(script).toMatch(/^[ -~]+$/);
  expect(script).not.toMatch(/[$`\\!]/);
  const urls = /\['(.*?)','(.*?)'\]/.exec(script).slice(1).map(decodeURIComponent);
  expect(urls).toEqual(["https://brain.test/a'b\"$(c)`d`!\\ \u201de", "https://[::1]:7421"]);
});

/** The first bytes of a program for each system. */
const MAGIC = { linux: "7f454c46", darwin: "cffaedfe", win32: "4d5a" };

test.each(
  Object.keys(MAGIC).flatMap((platform) => [
    [platform, "x64"],
    [platform, "arm64"],
  ]),
)("the package for %s on %s has its own three addons and no others, in under 70 MiB", (platform, arch) => {
  const files = filesFor(manifestSchema.parse(built()), `${platform}-${arch}`);
  const addons = files.map(({ path }) => path).filter((path) => path.endsWith(".node"));
  for (const name of ["sqlite", "node-pty", "keyring"]) expect(addons).toContainEqual(expect.stringContaining(name));
  for (const path of addons) {
    const start = readFileSync(new URL(`../../../${path}`, import.meta.url)).toString("hex", 0, 4);
    expect([path, start]).toEqual([expect.stringContaining(arch), expect.stringMatching(`^${MAGIC[platform]}`)]);
  }
  expect(files.reduce((sum, { size }) => sum + size, 0)).toBeLessThan(70 * 2 ** 20);
});

test.each(["../x", "/x", "a/../../x", "a\\..\\x", "C:/x", ""])("a manifest can't name the file %j", (path) => {
  expect(manifestSchema.safeParse({ ...built(), files: [{ path, size: 0, sha256: "" }] }).success).toBe(false);
});
