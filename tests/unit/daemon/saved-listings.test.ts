import { mkdirSync, readdirSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { hiddenTest } from "../../../daemon/policy/hidden-names.ts";
import { SavedListings } from "../../../daemon/sandbox/view/saved-listings.ts";
import { WorkspaceScan } from "../../../daemon/sandbox/view/workspace-scan.ts";
import { scratchFolder } from "./scratch.ts";

const disk = vi.hoisted(() => ({ type: 0 }));
// The test must not depend on the kind of disk that holds the temporary folder.
vi.mock("node:fs", async (original) => ({ ...(await original()), statfsSync: () => disk }));
const [EXT4, FAT] = [0xef53, 0x4d44];

/** Gives a function that searches the workspace as a new keeper does. */
async function largeWorkspace(type) {
  disk.type = type;
  const [root, state] = [scratchFolder(), scratchFolder()];
  for (let index = 0; index < 1000; index++) mkdirSync(join(root, String(index)));
  for (const file of ["1/.env", "2/notes"]) writeFileSync(join(root, file), "");
  // The faked clock skips the wait for the folders to settle, but the file system's own must still have moved on.
  const tick = () => statSync(scratchFolder()).ctimeMs;
  await expect.poll(tick).toBeGreaterThan(tick());
  vi.useFakeTimers({ toFake: ["Date"], now: Date.now() + 60_000 });
  onTestFinished(() => void vi.useRealTimers());
  async function search(hidden = [".env"]) {
    const isHidden = vi.fn(hiddenTest(hidden));
    const store = new SavedListings(state, root, hidden);
    const { findings } = new WorkspaceScan({ root, isHidden, userHome: "/none", skipped: [], store }).run();
    await nextTurn();
    const tested = [...new Set(isHidden.mock.calls.map(([path]) => path))];
    return { found: findings.map(({ path }) => path.slice(root.length + 1)).sort(), tested };
  }
  await search();
  return { root, state, search };
}

test.skipIf(process.platform === "win32")(
  "a new keeper lists only the folders that changed while none ran",
  async () => {
    const { root, state, search } = await largeWorkspace(EXT4);
    expect(await search()).toEqual({ found: ["1/.env"], tested: [] });

    writeFileSync(join(root, "3/.env"), "");
    expect(await search()).toEqual({ found: ["1/.env", "3/.env"], tested: ["3/.env"] });
    expect((await search([".env", "notes"])).found).toEqual(["1/.env", "2/notes", "3/.env"]);

    for (const name of readdirSync(state)) writeFileSync(join(state, name), '{"device":1,"rows":[["');
    expect((await search()).found).toEqual(["1/.env", "3/.env"]);
  },
);

test.runIf(process.platform === "linux")("nothing is saved from a disk whose folders can change unmarked", async () => {
  const { state } = await largeWorkspace(FAT);
  expect(readdirSync(state)).toEqual([]);
});
