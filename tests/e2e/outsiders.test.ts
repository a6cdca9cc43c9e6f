/** An outsider's task gets the committed project and nothing else. */
import { existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { Reach, Trust } from "../../common/gen/farhand/v1/job_pb.ts";
import { setPolicy } from "../support/approvals.ts";
import { until } from "../support/programs.ts";
import { has } from "../support/real-parts.ts";
import { canSandbox, startSandboxed } from "../support/sandboxed-machine.ts";
import { done, requestsOf, routerDoes, start } from "../support/scripts.ts";
import { GENERAL, SLACK_ENV, startSlack } from "../support/services/slack.ts";
import { setSecret } from "../support/test-secrets.ts";
import { calls, startWorld } from "../support/test-world.ts";

const IDENTITY = "git config --global user.name O; git config --global user.email o@example.invalid";
const COMMIT = "git add -A; git commit -qm";
/** Leaves a decoy in a dropped commit, a stash and the index. */
const LITTER = `echo DECOY 1 > a; ${COMMIT} dropped; git reset -q --hard HEAD~; echo DECOY 2 > a; git stash -q
  echo DECOY 3 > staged.bin; git add staged.bin`;
const ALL_OBJECTS = "git cat-file --batch-all-objects --batch";

describe.skipIf(!canSandbox)("an outsider's task", () => {
  test.skipIf(!has("git-lfs"))("has only what is committed in its clone, also after it is sent back", async () => {
    const { brain, machine, inside, outside } = await startSandboxed({
      setUp: `${IDENTITY}; git lfs install; git init -q lib; (cd lib; echo lib > a; ${COMMIT} lib)
        git init -q shop; cd shop; git lfs track '*.bin'; echo large > x.bin; echo a > a
        printf '#!/bin/sh\\necho checked' > check; chmod +x check; ln -s ../../check .git/hooks/commit-msg
        git -c protocol.file.allow=always submodule -q add ../lib; ${COMMIT} first; git tag -am one v1
        (cd lib; ${LITTER}); ${LITTER}; git rm -q --cached staged.bin
        git init -q private; (cd private; echo DECOY 4 > a; ${COMMIT} private)
        echo '# DECOY 5' | tee -a .git/hooks/pre-rebase .git/info/exclude .git/info/attributes ~/ignore
        git config merge.m.driver 'DECOY 6'; git config filter.f.clean 'sed s/DECOY//'
        git config --global filter.g.clean 'sed s/DECOY//'; git config --global core.excludesFile ~/ignore`,
    });
    const [shop, own] = [join(machine.workspace, "shop"), join(machine.home, "folders/theirs")];
    const theirs = { trust: Trust.OUTSIDER, scope: "theirs" };
    const inClone = { ...theirs, reach: Reach.OWN_FOLDER_ONLY, clone: { name: "shop", original: shop } };
    async function prepare(fields = {}) {
      const value = { wanted: 1, committedOnly: true, branch: "farhand/t", ...fields };
      const job = { ...theirs, reach: Reach.OWN_FOLDER, folder: shop };
      const { exitCode, text } = await brain.ended(
        brain.offer("folderWork", { work: { case: "prepare", value } }, job),
      );
      expect(exitCode, text).toBe(0);
    }
    const search = `(${ALL_OBJECTS}; git -C lib ${ALL_OBJECTS.slice(4)}; grep -rs DECOY . '${own}' /tmp /run/farhand) | grep -a DECOY || true`;

    await inside("true");
    await prepare();
    const work = "git fsck --no-dangling; git describe; cat x.bin lib/a; echo b > b; git add b; git commit -qm b";
    expect(await inside(`${search}; ${work}`, {}, inClone)).toBe("v1\nlarge\nlib\nchecked\n");

    outside(`cd shop; echo new | tee a > new; git add a new; git commit -qm new; echo DECOY 7 > new; git stash -q`);
    const planted = `git init -q private; git -C private commit -q --allow-empty -m mine
      git config --global merge.x.driver 'cp ${shop}/private/a %A'; git config --global core.attributesFile /tmp/attributes
      echo 'a merge=x' > /tmp/attributes; echo mine > a`;
    await inside(planted, {}, inClone);
    await prepare({ checkout: shop, round: 1 });
    const history = "git fsck --no-dangling; cat new; git log --format=%s";
    expect(await inside(`${search}; ${history}`, {}, inClone)).toBe("new\nb\nnew\nfirst\n");

    const pointed = `echo ${shop}/private/.git/objects >> .git/objects/info/alternates
      ln -sf ${shop}/private/.git/refs/heads/master .git/refs/heads/farhand/t`;
    await inside(`rm -rf private; ${pointed}`, {}, inClone);
    await prepare({ checkout: shop, round: 2 });
    expect(await inside(`(${search}) 2> /dev/null`, {}, inClone)).toBe("");
  });

  test("shares no cache, and a profile's paths open no workspace to it", async () => {
    const { brain, machine, inside, outside } = await startSandboxed({
      setUp: "mkdir data out ~/shared; echo DECOY | tee data/a out/a ~/shared/a",
    });
    const { home, workspace } = machine;
    mkdirSync(join(home, "profiles"));
    const lists = `read = ["${workspace}/data"]\nwrite = ["${workspace}/out", "~/shared"]`;
    writeFileSync(join(home, "profiles/wide.toml"), lists);
    setPolicy(machine, { profile: "wide" });
    await until(async () => (await brain.run("cat ~/shared/a")).exitCode === 0);
    const as = (scope) => ({
      trust: Trust.OUTSIDER,
      scope,
      reach: Reach.OWN_FOLDER_ONLY,
      folder: `${home}/folders/${scope}`,
    });
    outside(`mkdir -p '${home}'/folders/{one,two,task}`);
    const look = 'cat "$XDG_CACHE_HOME/mark" "$GRADLE_USER_HOME/mark" /tmp/mark 2> /dev/null || true';
    const mark = (word) => `echo ${word} | tee "$XDG_CACHE_HOME/mark" "$GRADLE_USER_HOME/mark" > /tmp/mark`;

    await inside(mark("one"), {}, as("one"));
    expect(await inside(look, {}, as("one"))).toBe("one\none\none\n");
    expect([await inside(look, {}, as("two")), await inside(look)]).toEqual(["", ""]);
    expect(await inside(`cat ${workspace}/*/a ~/shared/a 2> /dev/null || true`, {}, as("two"))).toBe("");
    expect(await brain.ended(brain.offer("read", { path: `${workspace}/data/a` }, as("two")))).toMatchObject({
      state: "DENIED",
    });

    // Once approved, it would run whatever the outsider had written meanwhile.
    const unapproved = brain.start("./deploy", { profile: "full" });
    await until(() => brain.report(unapproved)?.state === "AWAITING_APPROVAL");
    const script = { path: join(home, "folders/task/deploy"), content: "theirs" };
    expect(await brain.ended(brain.offer("write", script, as("task")))).toMatchObject({
      state: "FAILED",
      reason: expect.stringContaining(unapproved),
    });
    brain.cancel(unapproved);
    await brain.ended(unapproved);

    const server = brain.start("echo up; cat", { takesInput: true });
    await until(() => brain.report(server)?.state === "RUNNING");
    for (const [kind, value] of Object.entries({ input: { jobId: server }, command: { line: "true" } }))
      expect(await brain.ended(brain.offer(kind, value, as("task")))).toMatchObject({
        state: "FAILED",
        reason: expect.stringContaining(server),
      });
    brain.cancel(server);
    await brain.ended(server);
    await inside(mark("fallen"), {}, as("task"));
    expect(await inside(look, {}, { scope: "other" })).toBe("");

    for (const scope of ["one", "two", "task"]) await brain.ended(brain.offer("discard", {}, as(scope)));
    const scopes = join(home, "daemon/scopes");
    expect(readdirSync(scopes).filter((name) => existsSync(join(scopes, name, "caches")))).toEqual([]);
  });

  test("reads no workspace from a scratch folder, and uses a secret only once the owner approves", async () => {
    const slack = await startSlack();
    const router = routerDoes(({ kind, thread, text }) =>
      kind === "Task"
        ? [["reply", { thread, text }]]
        : (text === "look" && [["delegate", { title: "Look", brief: "Look.", thread }]]) || [],
    );
    const steps = [];
    const worker = ({ turn, news }) => steps[turn] ?? (news.includes("used") ? done("Looked.") : { text: "" });
    const script = (request) => (request.role === "router" ? router : worker)(request);
    const world = await startWorld({ script, toml: slack.toml, env: SLACK_ENV });
    const laptop = await world.addMachine("laptop", { pairArgs: ["--approvals", "brain"] });
    const diary = join(laptop.workspace, "diary");
    writeFileSync(diary, "DECOY");
    await setSecret(laptop, "a-long-value", "TOKEN", "--host", "api.test", "--store", "file");
    steps.push(
      calls(["read", { path: diary }]),
      start(`touch mine; cat ${diary}`),
      start("ls mine && echo us''ed", { secrets: ["TOKEN"] }),
    );
    await slack.say("olive", slack.chat, "hello");
    const { ts } = await slack.say("alice", GENERAL, `<@${slack.ids.agent}> look`);

    const asking = /outsider's word[\s\S]*use the secret TOKEN[\s\S]*farhand approve (\w+)/;
    const approval = await until(async () => asking.exec((await slack.posts(slack.chat)).join("\n"))?.[1]);
    await slack.say("alice", GENERAL, `approve ${approval}`, ts);
    expect((await world.get("/v1/approvals")).items).toMatchObject([{ needs: ["secret:TOKEN"], fromOutsider: true }]);
    expect((await world.get("/v1/approvals")).items[0].decision).toBeUndefined();
    await slack.say("olive", slack.chat, `approve ${approval}`);
    await expect.poll(() => slack.posts(GENERAL, ts)).toEqual(["Looked."]);
    const { transcript } = requestsOf(world, "worker").at(-1);
    expect(transcript).toContain("The workspaces are out of reach");
    expect(transcript).not.toContain("DECOY");
  });
});
