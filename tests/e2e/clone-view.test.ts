import { describe, expect, test } from "vitest";
import { Reach } from "../../common/gen/farhand/v1/job_pb.ts";
import { canSandbox, startSandboxed, USERS } from "../support/sandboxed-machine.ts";

/** A clone with one overlay, as the folder program leaves them. */
const SET_UP = `mkdir -p shop/big/deep shop/src kit other; echo owners > shop/a; echo DECOY | tee shop/.env shop/big/deep/.env kit/.env other/x
echo dep > shop/big/dep; echo kit > kit/i.js; mkdir shop/gone; echo x > shop/gone/x
own="$FARHAND_HOME/folders/t"; mkdir -p "$own"/{shop/big,shop/gone,.overlays/{0,1}/{upper,work}}; echo tasks > "$own/shop/a"
echo '{"path":"big"}' > "$own/.overlays/0/overlay.json"; echo '{"path":"gone"}' > "$own/.overlays/1/overlay.json"`;

describe.skipIf(!canSandbox).each(USERS)("a clone's job, run as $user,", ({ uid }) => {
  test("sees the clone at the checkout's path, and of the workspace only what it was given", async () => {
    const { brain, machine, inside, outside } = await startSandboxed({ uid, setUp: SET_UP });
    const shop = `${machine.workspace}/shop`;
    const clone = { name: "shop", original: shop, readable: [`${machine.workspace}/kit`, machine.userHome] };
    const job = { scope: "t", reach: Reach.OWN_FOLDER_ONLY, clone };
    const offer = (kind, value) => brain.ended(brain.offer(kind, value, job));
    const reasonOf = async (line) => (await offer("command", { line })).reason;

    expect(await inside("pwd; cat a big/dep ../kit/i.js; ls ..; echo more >> big/dep", {}, job)).toBe(
      `${shop}\ntasks\ndep\nkit\nkit\nshop\n`,
    );
    expect(await offer("edit", { path: `${shop}/big/dep`, oldText: "more", newText: "edited" })).toMatchObject({
      text: `Edited ${shop}/big/dep at line 2.`,
    });
    await offer("write", { path: "big/new/file", content: "new\n" });
    await inside('ln -s "$PWD/big" link', {}, job);
    expect((await offer("read", { path: "link/dep" })).text).toBe("dep\nedited\n");
    expect(await inside("cat big/dep big/new/file", {}, job)).toBe("dep\nedited\nnew\n");
    expect(outside("cat shop/a shop/big/dep; ls shop/big")).toBe("owners\ndep\ndeep\ndep\n");

    const refusals = {
      ".env": /hidden by the machine's policy, so the task's clone doesn't have it.*secret import/,
      "big/deep/.env": /hidden by the machine's policy.*secret import/,
      "../kit/.env": /hidden by the machine's policy/,
      "../other/x": /outside the task's own folder.*ask for access/,
    };
    for (const [path, reason] of Object.entries(refusals)) {
      const refused = { reason: expect.stringMatching(reason), text: expect.not.stringContaining("DECOY") };
      expect(await offer("command", { line: `cat ${path}` })).toMatchObject(refused);
      expect(await offer("read", { path })).toMatchObject({ ...refused, state: "DENIED" });
    }
    expect(await reasonOf("touch ../kit/new")).toMatch(/outside the task's own folder, so the task can't change it/);
    expect(await reasonOf("mkdir ../beside")).toMatch(/outside the task's own folder/);

    expect(await reasonOf("rm -rf gone")).toMatch(/gone was a mount.*It is now removed/);
    await inside("test ! -e gone && mkdir gone && rmdir gone", {}, job);
    expect(outside("cat shop/gone/x")).toBe("x\n");

    outside(
      `sed -i 's/^profile = .*/profile = "full"/; s/^allow_unconfined = .*/allow_unconfined = true/' "$FARHAND_HOME/policy.toml"`,
    );
    await expect
      .poll(async () => (await offer("command", { line: `cat ../../../../work/other/x ${shop}/a big/dep` })).text)
      .toBe("DECOY\ntasks\ndep\nedited\n");
  });
});
