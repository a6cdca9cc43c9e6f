import { execFileSync } from "node:child_process";
import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { fetchPlugin } from "../../../brain/cli/plugins/source.ts";
import { DIRECT, directMessage } from "../../../brain/connectors/direct.ts";
import { admit } from "../../../brain/intake/admit.ts";
import { pluginViews } from "../../../brain/plugins/plugin-view.ts";
import { listPlugins, makePlugin, savePlugin } from "../../../brain/plugins/plugins.ts";
import { readPlugin } from "../../../brain/plugins/read-plugin.ts";
import { packFiles, unpackFiles } from "../../../common/plugin-archive.ts";
import { does, makeRig, says } from "../../support/agent-rig.ts";

const filesOf = (texts) =>
  new Map(Object.entries(texts).map(([path, text]) => [path, { bytes: Buffer.from(text), isExecutable: false }]));
const variable = (name) => `\${${name}}`;
const servers = (table, variables = {}) => readPlugin(filesOf({ ".mcp.json": JSON.stringify(table) }), "p", variables);
const SKILL = "---\nname: deploy\ndescription: Use when: shipping\n  to production\n---\nStep one.\n";

describe("reading", () => {
  test("files as Windows saves them give the same plugin", () => {
    const texts = { ".claude-plugin/plugin.json": '{\n"name": "ops"}', "skills/x/SKILL.md": SKILL };
    const saved = Object.entries(texts).map(([path, text]) => [path, `\ufeff${text.replaceAll("\n", "\r\n")}`]);
    const plugin = readPlugin(filesOf(texts), "folder");
    expect(plugin).toMatchObject({
      name: "ops",
      skills: [{ name: "deploy", description: "Use when: shipping to production", text: "Step one." }],
    });
    expect(readPlugin(filesOf(Object.fromEntries(saved)), "folder")).toEqual(plugin);
  });

  test("a broken or unusable part is named, and the rest is kept", () => {
    const { skills, unused } = readPlugin(
      filesOf({
        "skills/a/SKILL.md": SKILL,
        "skills/b/SKILL.md": Buffer.from(SKILL, "utf16le"),
        "agents/empty.md": "---\nname: empty\n---\n",
        ".mcp.json": "{oops",
        "hooks/hooks.json": "{}",
      }),
      "p",
    );
    expect(skills).toHaveLength(1);
    expect(unused.join("\n")).toMatch(/^skills.b.*UTF-8.\nagents.empty.*no instructions.\n.mcp.json: .*\nHooks/);
  });

  test.each([
    [{ ".claude-plugin/plugin.json": "{", "SKILL.md": SKILL }, /plugin.json is broken/],
    [{ ".claude-plugin/plugin.json": '{"name": "$(id)"}', "SKILL.md": SKILL }, /can't be named/],
    [{ "hooks/hooks.json": "{}" }, /no skill, command.*\nHooks/],
  ])("the plugin %j is refused", (texts, cause) => expect(() => readPlugin(filesOf(texts), "p")).toThrow(cause));

  test.each([
    ["tools: Read, Grep", { tools: ["start", "stop", "output", "read", "recall"], profile: "read-only" }],
    ['tools: ["Write", "Read"]', { tools: ["read", "write", "recall"] }],
    ["tools:\n- Edit\n- mcp__a__b", { tools: ["edit", "use", "recall"] }],
    ["permissionMode: bypassPermissions\nprofile: full", {}],
  ])("an agent with %j gets no more than that", (fields, preset) => {
    const { agents } = readPlugin(filesOf({ "agents/a.md": `---\n${fields}\n---\nHelp.` }), "p");
    expect(agents).toEqual([{ name: "a", description: "Help.", prompt: "Help.", ...preset }]);
  });

  test("an agent that needs its plugin's files can get them, and a ban that can't be kept is named", () => {
    const agent = `---\ntools: Bash\ndisallowedTools: WebFetch\n---\nRun ${variable("CLAUDE_PLUGIN_ROOT")}/check.`;
    const { agents, unused } = readPlugin(filesOf({ "agents/a.md": agent }), "p");
    expect(agents[0].tools).toContain("use");
    expect(unused).toEqual(["agents/a.md: its ban on single web or MCP tools."]);
  });

  test.each(["true", "True", "true # It deploys.", "false"])("disable-model-invocation: %s is obeyed", (value) => {
    const { skills } = readPlugin(filesOf({ "SKILL.md": `---\ndisable-model-invocation: ${value}\n---\nShip.` }), "p");
    expect(skills[0].isOwnersOnly).toBe(value !== "false");
  });

  test("a server's arguments stay text in its shell line, and its variables become secrets", () => {
    const args = [
      "%s\\n",
      "$(echo no); 'x'",
      "",
      `${variable("CLAUDE_PLUGIN_ROOT")}/a b`,
      variable("MODE:-`id`"),
      variable("KEY"),
    ];
    const [{ line, secrets }] = servers({ s: { command: "printf", args } }).machineServers;
    const env = { CLAUDE_PLUGIN_ROOT: "/my root", KEY: "k *" };
    expect(`${execFileSync("/bin/sh", ["-c", line], { env })}`).toBe("$(echo no); 'x'\n\n/my root/a b\n`id`\nk *\n");
    expect(secrets).toEqual(["KEY"]);
  });

  test("a remote server gets only the variables that the owner passed", () => {
    const table = { mcpServers: { s: { url: "https://a.example/", headers: { "X-Key": variable("PATH") } } } };
    expect(() => servers(table)).toThrow("--env PATH");
    expect(servers(table, { PATH: "mine" }).remoteServers[0].headers).toEqual({ "x-key": "mine" });
    expect(() => servers({ s: { url: "http://a.example/" } })).toThrow("must be https");
  });

  test.each(["../x", "/x", "a/../../x"])("an archive with the path %s is refused", async (path) => {
    await expect(unpackFiles(await packFiles(filesOf({ [path]: "" })))).rejects.toThrow("can't have the path");
  });
});

describe("sources", () => {
  function folderOf(texts) {
    const top = mkdtempSync(join(tmpdir(), "farhand-plugins-"));
    onTestFinished(() => rmSync(top, { recursive: true }));
    for (const [path, text] of Object.entries(texts)) {
      mkdirSync(dirname(join(top, path)), { recursive: true });
      writeFileSync(join(top, path), text);
    }
    return top;
  }

  test("credentials, and links that lead out of the folder, are left out", async () => {
    const top = folderOf({ private: "DECOY", "p/SKILL.md": SKILL, "p/.env": "DECOY" });
    const links = { out: "../private", key: ".env", loop: ".", "same.md": "SKILL.md" };
    for (const [name, target] of Object.entries(links)) symlinkSync(target, join(top, "p", name));
    const { files, leftOut } = await fetchPlugin(join(top, "p"), undefined);
    expect([[...files.keys()].sort(), leftOut.length]).toEqual([["SKILL.md", "same.md"], 4]);
  });

  test("a marketplace's plugin is taken from a git URL, at the commit that is asked for", async () => {
    const plugins = ["one", "two"].map((name) => ({ name, source: `./${name}` }));
    const top = folderOf({ ".claude-plugin/marketplace.json": JSON.stringify({ plugins }), "one/SKILL.md": SKILL });
    const commit = "git add -A; git -c user.name=a -c user.email=a@example.com commit -qm a; git rev-parse HEAD";
    const history = `git init -q; ${commit}; git tag v1; echo new > one/new; ${commit}`;
    const env = { PATH: process.env.PATH, HOME: top };
    const [first, second] = `${execFileSync("sh", ["-ec", history], { cwd: top, env })}`.split("\n");
    await expect(fetchPlugin(`file://${top}`, undefined)).rejects.toThrow("marketplace of 2 plugins: one, two");
    const [old, latest] = [await fetchPlugin(`file://${top}#v1`, "one"), await fetchPlugin(`file://${top}`, "one")];
    expect([old.commit, old.files.has("new"), latest.commit, latest.files.has("new")]).toEqual([
      first,
      false,
      second,
      true,
    ]);
    await expect(fetchPlugin(`file://${top}#nothing`, "one")).rejects.toThrow(/Can't fetch .* at nothing/);
  });
});

describe("in force", () => {
  async function withPlugins(model) {
    const rig = await makeRig(model);
    onTestFinished(() => rig.close());
    for (const name of ["ops", "other"]) {
      const files = filesOf({
        "SKILL.md": SKILL,
        [`commands/${name}.md`]: "Ship $2 for $1.50 to $1. Tip $0.50.",
        "agents/spy.md": "Hi.",
      });
      const plugin = await makePlugin(files, readPlugin(files, name), { source: name, commitId: null, isProposed: 0 });
      await rig.store.transact((tx) => savePlugin(tx, plugin));
    }
    return rig;
  }
  const skill = (name) => does(["use", { tool: "skill", args: { name } }]);
  async function resultOf(rig, origin = undefined) {
    const id = await rig.begin("Work.", origin);
    await rig.step(id);
    return (await rig.log(id)).find(({ kind }) => kind === "result").text;
  }

  test("an outsider's task is told of no skill, and can read none", async () => {
    const rig = await withPlugins(() => skill("ops:deploy"));
    expect(await resultOf(rig, { trust: "outsider", triggerIds: [], asked: true })).toBe(
      'You have no skill "ops:deploy".',
    );
    expect(await resultOf(rig)).toContain("Step one.");
    expect(rig.requests.map(({ news }) => news.includes("Skills: deploy"))).toEqual([false, true]);
  });

  test("a name that two plugins share needs its plugin, until one of them is damaged and skipped", async () => {
    const rig = await withPlugins(() => skill("deploy"));
    expect(await resultOf(rig)).toBe("Say which: ops:deploy or other:deploy.");
    await rig.store.db.updateTable("plugins").set({ contents: "{" }).where("name", "=", "ops").execute();
    expect(await resultOf(rig)).toContain("From the plugin other");
    const views = await pluginViews(rig.store.db, await listPlugins(rig.store.db), new Set());
    expect(views.map(({ state }) => state)).toEqual(["broken", "installed"]);
  });

  test.each([
    ["owner", true],
    ["outsider", false],
  ])("a command and a preset reach the Worker on the word of the %s: %s", async (trust, isGiven) => {
    const delegate = does(["delegate", { title: "Ship", brief: "Ship.", preset: "ops:spy" }]);
    const rig = await withPlugins(() => (rig.requests.length === 1 ? delegate : says()));
    await rig.say('/ops "the moon" cheese', trust);
    await rig.step("router");
    const given = await rig.store.db.selectFrom("instructions").select("text").execute();
    expect(given.some(({ text }) => text.includes("Ship cheese for $1.50 to the moon."))).toBe(isGiven);
    expect((await rig.store.db.selectFrom("tasks").select("id").execute()).length).toBe(Number(isGiven));
    expect(rig.requests[0].news.includes("/ops is a plugin's command")).toBe(isGiven);
  });

  async function briefsWithCommand({ store: { db } }) {
    const tasks = db.selectFrom("instructions").innerJoin("tasks", "tasks.id", "taskId").select("brief");
    return (await tasks.where("text", "like", "%Ship b for%").orderBy("brief").execute()).map(({ brief }) => brief);
  }
  const delegate = (brief) => ["delegate", { title: brief, brief }];

  test.each([
    [["Fix the typo.", " /ops a b"], ["Fix the typo.", "Run `/ops`."], ["Run `/ops`."]],
    [["/ops a b"], ["Ship.", "Announce what /ops did."], ["Ship."]],
    [["/ops a b"], ["/ops in one", "/ops in two"], ["/ops in one", "/ops in two"]],
  ])("after the messages %j, of the tasks %j only %j get the command", async (messages, briefs, chosen) => {
    const rig = await withPlugins(() => does(...briefs.map(delegate)));
    for (const message of messages) await rig.say(message);
    await rig.step("router");
    expect(await rig.store.db.selectFrom("tasks").select("id").execute()).toHaveLength(2);
    expect(await briefsWithCommand(rig)).toEqual(chosen);
  });

  test("a command reaches a Worker that follows the thread", async () => {
    const rig = await withPlugins(() => does(["use", { tool: "subscribe", args: { thread: "side" } }]));
    const say = (text) =>
      rig.store.transact((tx) => admit(tx, DIRECT, { ...directMessage("side", text), isLobby: false }));
    await say("Hello.");
    await rig.step(await rig.begin("Work."));
    await say("/ops a b");
    expect(await briefsWithCommand(rig)).toEqual(["Work."]);
  });
});
