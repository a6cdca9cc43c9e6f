import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { approvalFor } from "../support/approvals.ts";
import { until } from "../support/programs.ts";
import { has } from "../support/real-parts.ts";
import { done, requestsOf, start, untilFile, workerSays } from "../support/scripts.ts";
import { startWorld } from "../support/test-world.ts";

test.skipIf(!has("bubblewrap"))(
  "while the policy is broken nothing new is granted, and the owner is told why",
  async () => {
    const world = await startWorld({ script: workerSays(start("echo task"), done()) });
    const laptop = await world.addMachine();
    const asked = [];
    const host = createServer((request, response) => response.end(String(asked.push(request.url))));
    await once(host.listen(0, "127.0.0.1"), "listening");
    onTestFinished(() => host.close());
    const address = `127.0.0.1:${host.address().port}`;
    await laptop.cli("allow", address);

    const path = join(laptop.home, "policy.toml");
    const good = readFileSync(path, "utf8");
    const offer = (command, fields) => world.post("/v1/jobs", { machine: "laptop", command, ...fields });
    const stateOf = async ({ id }, wait = 0) => (await world.get(`/v1/jobs/${id}?wait=${wait}`)).state;
    const problem = async () => (await world.get("/v1/machines")).items[0].policyProblem ?? "";
    const dialling = await offer(`${untilFile("go")}; touch dialled; curl -s --noproxy '' http://${address}/held`);
    const sleeping = await offer("sleep 600");
    const approved = await offer("touch approved", { profile: "full" });
    const approval = await approvalFor(laptop, approved.id);
    await until(async () => (await stateOf(dialling)) === "running" && (await stateOf(sleeping)) === "running");

    writeFileSync(path, 'workspaces = ["/a" "/b"]');
    writeFileSync(join(laptop.workspace, "go"), "");
    const run = world.start(["run", "laptop", "touch ran"]);
    const message = await world.say("Ship *it*");
    expect((await laptop.cli("approve", approval.id)).code).toBe(0);
    await until(() => /policy on laptop is broken[\s\S]*policy.toml, line 1/.test(run.stderr));
    expect((await world.farhand("machines")).stdout).toMatch(/broken policy[\s\S]*policy.toml, line 1/);
    const notices = async () => (await world.replies()).filter((text) => text.includes("policy"));
    await expect.poll(notices).toEqual([expect.stringMatching(/^`Ship \*it\*` is waiting[\s\S]*line 1/)]);

    rmSync(path);
    await laptop.killDaemon();
    await laptop.startDaemon();
    expect(await problem()).toContain("There is no policy");
    mkdirSync(join(laptop.home, "profiles"), { recursive: true });
    writeFileSync(join(laptop.home, "profiles/mine.toml"), "hide = 1");
    writeFileSync(path, good.replace(/^profile = .*/m, 'profile = "mine"'));
    await until(async () => (await problem()).includes("mine.toml"));
    await world.post(`/v1/jobs/${sleeping.id}/stop`);
    expect(await stateOf(sleeping, 30)).toBe("stopped");

    const made = () => ["dialled", "ran", "approved"].filter((name) => existsSync(join(laptop.workspace, name)));
    expect([made(), asked, requestsOf(world, "worker")]).toEqual([["dialled"], [], []]);
    expect(await world.tasks()).toMatchObject([{ state: "waiting_machine" }]);

    writeFileSync(join(laptop.home, "profiles/mine.toml"), "hide = []");
    expect((await run.finished).code).toBe(0);
    expect([await stateOf(dialling, 30), await stateOf(approved, 30)]).toEqual(["exited", "exited"]);
    expect(await world.outcome(message)).toBe("settled");
    expect([made(), asked, await problem()]).toEqual([["dialled", "ran", "approved"], ["/held"], ""]);
    expect(await world.tasks()).toMatchObject([{ state: "done" }]);
    expect(await notices()).toHaveLength(1);
  },
);
