import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { askHost } from "../../daemon/approvals/hosts.ts";
import { Journal } from "../../daemon/jobs/journal.ts";
import { approvalFor, setPolicy } from "../support/approvals.ts";
import { until } from "../support/programs.ts";
import { has } from "../support/real-parts.ts";
import { calls, startWorld } from "../support/test-world.ts";

/** Asks as a keeper does. A real request that was approved would go on to look the name up. */
function askerAt(machine) {
  const journal = new Journal(join(machine.home, "daemon", "journal.db"));
  onTestFinished(() => journal.close());
  return (jobId, scope, host, holdMs = 30_000) => askHost(journal, { jobId, scope, host, port: 443 }, { holdMs });
}

describe.skipIf(!has("bubblewrap"))("asking for a host", () => {
  test("always is written to the policy only at the machine, and the brain's answers go with its say", async () => {
    const world = await startWorld();
    const laptop = await world.addMachine("laptop", { pairArgs: ["--approvals", "brain"] });
    const ask = askerAt(laptop);
    const { id: job } = await laptop.run("true");
    const publicHosts = async () => JSON.parse((await laptop.cli("status", "--json")).stdout).publicHosts;

    const relayed = ask(job, "direct", "a.example");
    const { id } = await until(async () => (await world.get("/v1/approvals")).items[0]);
    const post = async (body) => (await world.request("POST", `/v1/approvals/${id}`, body)).status;
    expect([await post({ decision: "always" }), await post({ decision: "approve" })]).toEqual([400, 409]);
    expect(await world.farhand("approve", id, "--task")).toMatchObject({ code: 0 });
    expect([await relayed, await ask("next", "direct", "a.example", 0)]).toEqual(["allowed", "allowed"]);

    const local = ask(job, "direct", "b.example");
    const second = await approvalFor(laptop, job);
    expect((await laptop.cli("approve", second.id)).stderr).toContain("Add --task");
    await laptop.cli("approve", second.id, "--always");
    expect([await local, await publicHosts()]).toEqual(["allowed", ["b.example:443"]]);

    setPolicy(laptop, { approvals: "machine" });
    await until(async () => (await ask("next", "direct", "a.example", 0)) === "unanswered");
  });

  test("a job that a real request holds up shows as waiting, and is told of the refusal", async () => {
    const curl = calls(["start", { command: "curl -sS https://unlisted.invalid/", expect: 1 }]);
    const world = await startWorld({
      script({ role, turn, news }) {
        if (role === "router")
          return turn === 0 ? calls(["delegate", { title: "Get", brief: "Get." }]) : { text: "Ok." };
        if (news.includes("still running")) return { text: "Waiting." };
        return turn === 0 ? curl : calls(["report", { status: "failed", text: news }]);
      },
    });
    const laptop = await world.addMachine();
    const message = await world.say("get it");
    const told = /reach unlisted.invalid:443.\nOn laptop, run `farhand-daemon approve (\w+) --task`/;
    const [, id] = await until(async () => told.exec((await world.replies()).join("\n")));
    expect(await world.tasks()).toMatchObject([{ state: "waiting_user" }]);

    await laptop.cli("deny", id);
    await world.outcome(message);
    expect(await world.tasks()).toMatchObject([{ state: "failed", note: expect.stringContaining("403") }]);
  });
});
