import { existsSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { describe, expect, test } from "vitest";
import { until } from "../support/programs.ts";
import { startProject } from "../support/project.ts";
import { canSandbox } from "../support/sandboxed-machine.ts";
import { start } from "../support/scripts.ts";
import { startMcpServer } from "../support/services/mcp.ts";
import { calls } from "../support/test-world.ts";

const CHECKOUT = fileURLToPath(new URL("../..", import.meta.url));
const use = (tool, args = {}) => calls(["use", { tool, args }]);

/** Answers every request, with what the plugin's own file says. */
const SERVER = `require("node:readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id } = JSON.parse(line);
  const content = [{ type: "text", text: require("node:fs").readFileSync(process.argv[2], "utf8") }];
  if (id) console.log(JSON.stringify({ jsonrpc: "2.0", id, result: { protocolVersion: "2025-06-18", content } }));
});`;

describe.runIf(canSandbox)("plugins", () => {
  test("the manual's example works with no restart, and a Worker's own is installed only after the owner's word", async () => {
    const { world, run, laptop } = await startProject(
      "git init -q shop; cd shop; git commit -q --allow-empty -m 'Add a cart'",
    );
    const [, example] = /^farhand plugin add (examples\S+)$/m.exec(
      readFileSync(join(CHECKOUT, "docs/plugins.md"), "utf8"),
    );
    const added = await world.farhand("plugin", "add", join(CHECKOUT, example));
    expect(added.stdout).toMatch(/Skills:\n {2}release-notes: Write[\s\S]*\/release: [\s\S]*notes-checker[\s\S]*Added/);

    const script = ({ transcript }) => start(/Run `(.*?)`/.exec(transcript)[1]);
    const name = "release-notes";
    const task = await run({ folder: "shop" }, use("skill", { name }), use("plugin", { name, unpack: true }), script);
    expect(task.news()[0]).toContain("Skills: release-notes, release.");
    expect(task.news().at(-1)).toContain("code 0]\n- Add a cart");
    await task.cli("steer", "/release 1.2.0");
    await until(() => task.news().some((news) => news.includes("[The owner typed /release.")));

    const write = (text) => calls(["write", { path: "greeter/skills/greet/SKILL.md", content: text }]);
    const propose = use("propose", { path: "greeter" });
    const creator = await run({ preset: "creator" }, write(""), propose, write("Say hello."), propose);
    expect(creator.news()[2]).toContain("it has no instructions");
    expect(existsSync(join(laptop.workspace, "greeter"))).toBe(false);
    const [, id] = /`install (plugin_\w+)`/.exec((await world.replies()).join("\n"));
    expect((await world.farhand("plugin", "show", id)).stdout).toContain("skills/greet/SKILL.md\n| Say hello.");
    const inForce = async () => JSON.parse((await world.farhand("config", "--json")).stdout).items;
    expect(JSON.stringify(await inForce())).not.toContain("greet");

    await world.say(`install ${id}`);
    await until(async () => (await world.replies()).includes("Installed greeter."));
    await world.farhand("plugin", "remove", name);
    const rows = (await inForce()).filter(({ name }) => /^skills\./.test(name));
    expect(rows).toEqual([{ name: "skills.greet", value: "Say hello.", from: "the plugin greeter" }]);
  });

  test("a server runs on a machine only after a yes there, for that version, and a remote one gets the owner's key", async () => {
    const far = await startMcpServer("current");
    const root = ["$", "{CLAUDE_PLUGIN_ROOT}"].join("");
    const table = {
      near: { command: "node", args: [`${root}/server.cjs`, `${root}/word`] },
      far: { type: "http", url: far.url, headers: { "X-Key": ["$", "{FAR_KEY}"].join("") } },
    };
    const { world, run, laptop, sh } = await startProject(
      `mkdir kit empty; cd kit; echo '${JSON.stringify(table)}' > .mcp.json; echo '${SERVER}' > server.cjs; echo first > word`,
    );
    const add = () =>
      world.start(["plugin", "add", join(laptop.workspace, "kit"), "--env", "FAR_KEY"], {
        env: { FAR_KEY: "DECOY123" },
      }).finished;
    const [, allow] = /type there: farhand-daemon (.*)/.exec((await add()).stdout);
    const call = async (...calls) => (await run({ folder: "empty" }, ...calls)).news().slice(1);
    const refusal = expect.stringContaining("farhand-daemon mcp add near");
    expect(await call(use("near.read"), use("far.echo", { say: "DECOY123" }))).toEqual([refusal, "[hidden]"]);
    expect([far.seen.at(-1).headers["x-key"], await world.jobs()]).toEqual(["DECOY123", []]);
    expect(JSON.stringify(await world.get("/v1/plugins"))).not.toContain("DECOY");

    await laptop.cli(...sh(`printf '%s\\n' ${allow}`).trim().split("\n"));
    await until(async () => (await world.get("/v1/plugins")).items[0].machineServers[0].allowedOn.includes("laptop"));
    expect(await call(use("near.read"))).toEqual(["first\n"]);
    sh("echo second > kit/word");
    await add();
    expect(await call(use("near.read"))).toEqual([refusal]);
    expect((await laptop.cli("mcp", "remove", "near")).code).toBe(0);
  });
});
