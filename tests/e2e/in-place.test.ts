import { describe, expect, test } from "vitest";
import { itemsOf } from "../support/approvals.ts";
import { until } from "../support/programs.ts";
import { startProject } from "../support/project.ts";
import { canSandbox } from "../support/sandboxed-machine.ts";
import { done, gate, start, untilFile } from "../support/scripts.ts";
import { calls } from "../support/test-world.ts";

const repository = (name) => `git init -q ${name}; seq 20 > ${name}/a.txt; echo b > ${name}/b.txt
printf 'db.sqlite3\\nnode_modules\\nout\\n.env\\n' > ${name}/.gitignore; git -C ${name} add -A; git -C ${name} commit -qm first`;
/** Every name, type, mode, link and byte. */
const EVERYTHING = `find . -name .git -prune -o -printf '%p %y %m %l\\n' | sort
find . -name .git -prune -o -type f -print0 | sort -z | xargs -0 sha256sum`;
const checkout = (folder, more = {}) => calls(["use", { tool: "checkout", args: { folder, ...more } }]);
/** The owner acts while the model thinks. */
const meanwhile = (act, reply) => () => {
  act();
  return reply;
};

describe.skipIf(!canSandbox)("a task that works in place", () => {
  test("outside git, undo brings back every byte and mode, and apply brings back what undo took out", async () => {
    const { run, sh, world } = await startProject(`mkdir -p papers/{old,empty,swap}; cd papers; echo thesis > thesis.md
      printf 'b\\na\\n' > a.csv; chmod 640 thesis.md; echo DECOY > .env; echo x > old/x; chmod 750 old; ln -s a.csv link
      echo y > swap/y; echo z > $'caf\\xe9'; echo run > tool; mkdir py art.class; touch py/{pyvenv.cfg,main.py} art.class/a
      head -c 9000000 /dev/zero > big; mkdir locked; touch locked/a; chmod u-w locked`);
    const before = sh(EVERYTHING, "papers");
    const task = await run(
      { folder: "papers" },
      start(`rm thesis.md caf* py/main.py art.class/a; sort a.csv > a.csv; mv old new; rmdir empty; chmod 755 tool; ln -sf tool link
        rm -r swap; echo file > swap; echo 1 >> big; mkdir -p out/__pycache__ made; touch out/__pycache__/x.pyc; rm -r out
        mkdir node_modules; touch node_modules/dep ../outside; chmod u+w locked; rm -r locked`),
      calls(["write", { path: "notes/deep/new.md", content: "new\n" }]),
    );
    expect(task.news()[1]).toContain("outside is outside the task's own folder");
    const { stdout: diff } = await task.cli("diff");
    expect(diff).toMatch(
      /changed {2}a.csv {2}\+0 -2\n[\s\S]*deleted {2}thesis.md[\s\S]*mode 644 to 755[\s\S]*\n-thesis\n/,
    );
    expect(diff).not.toMatch(/DECOY|\.env|node_modules|by you/);
    expect(diff).toContain("renamed  old/x -> new/x\n");
    const { files } = await world.post(`/v1/tasks/${(await task.view()).id}/review`, {});
    expect(files.filter(({ path }) => path.endsWith("/x"))).toMatchObject([
      { status: "renamed", oldPath: "old/x", path: "new/x", added: 0, remarks: [] },
    ]);
    sh("rm -r node_modules", "papers");
    const after = sh(EVERYTHING, "papers");

    expect(await task.cli("undo")).toMatchObject({ code: 0 });
    expect(sh(EVERYTHING, "papers")).toBe(before);
    expect((await task.view()).changes).toMatchObject({ review: "pending", applied: false });
    expect(await task.cli("apply")).toMatchObject({ code: 0 });
    expect(sh(EVERYTHING, "papers")).toBe(after);
    expect(await task.cli("undo", "thesis.md", "nothing")).toMatchObject({
      code: 1,
      stderr: expect.stringContaining("nothing is not among the task's changes"),
    });
    await world.farhand("task", "undo", "thesis.md");
    expect(sh("cat thesis.md a.csv notes/deep/new.md", "papers")).toBe("thesis\nnew\n");
  });

  test("with no folder, it reads the checkouts and can't harm them, nor leave its own changes behind", async () => {
    const { run, sh } = await startProject(`${repository("one")}; ${repository("deep/two")}; echo mine >> one/a.txt`);
    const state = () => sh(`${EVERYTHING}; git log --oneline`, "one") + sh(`${EVERYTHING}; git fsck`, "deep/two");
    const before = state();
    const task = await run(
      {},
      start("git -C one diff; git -C one reset --hard; rm -rf deep/two deep"),
      calls(["write", { path: "one/new", content: "x" }]),
      meanwhile(() => sh(repository("later")), start("rm -rf later; git init -q own; touch own/a")),
      start("touch own/b"),
      checkout("one"),
    );
    expect(task.news()[1]).toMatch(/is in another checkout[\s\S]*\+mine/);
    expect(task.news()[2]).toContain("is in another checkout");
    expect(task.news()[5]).toMatch(/couldn't be undone after a move: own\/a, own\/b[\s\S]*Your folder is still/);
    expect(state()).toBe(before);
    expect(sh("git status --short; cat b.txt", "later")).toBe("b\n");
  });

  test("in a checkout, ignored files are listed and undone too, and so is a removed history", async () => {
    const { run, sh } = await startProject(`${repository("shop")}; cd shop; echo rows > db.sqlite3; echo mine >> a.txt
      mkdir -p node_modules/x; echo dep > node_modules/x/i.js; echo draft > draft`);
    const before = sh(EVERYTHING, "shop");
    const task = await run(
      { folder: "shop", place: "in_place" },
      start("git reset -q --hard && git clean -qfdx"),
      start("mkdir out; echo '<p>' > out/report.html; git commit -q --allow-empty -m second"),
    );
    expect(task.news()[2]).toContain("code 0");
    expect((await task.cli("diff")).stdout).toMatch(/deleted {2}db.sqlite3[\s\S]*added {4}out\/report.html/);
    expect((await task.cli("diff")).stdout).toMatch(/Before the task, main was at \w+\./);
    await task.cli("undo");
    expect(sh(EVERYTHING, "shop")).toBe(before);

    const history = () => sh("git log --all --oneline; git status --short; git fsck", "shop");
    const intact = history();
    const wrecking = await run({ folder: "shop", place: "in_place" }, start("rm -rf .git"));
    await wrecking.cli("undo");
    expect(history()).toBe(intact);
  });

  test("undo leaves the owner's edits, whenever they were made, and asks where it can't tell", async () => {
    const { begin, sh } = await startProject(
      "mkdir n; cd n; for f in task first both during deleted later clash; do seq 20 > $f; done",
    );
    const owner = (line) => sh(line, "n");
    const task = await begin(
      { folder: "n" },
      meanwhile(
        () => owner("echo owner >> first; echo owner > fresh; rm deleted"),
        start("sed -i s/^1$/task/ task first both later clash; rm fresh"),
      ),
      meanwhile(() => owner("echo owner >> both"), start(`cat during; sh -c 'echo x > built'; ${untilFile("../go")}`)),
    );
    await until(() => owner("ls built || true"));
    owner("echo owner >> during; touch ../go");
    await task.ended();
    owner("echo owner >> later; sed -i s/task/owner/ clash");
    const ends = () => owner('for f in *; do echo "$f $(head -1 $f) $(tail -1 $f)"; done').trim().split("\n");

    const { stdout } = await task.cli("undo");
    expect(stdout).toMatch(
      /left as they are:\n {2}both\n {2}built\n {2}during\nShould any[\s\S]*conflict.*\n {2}clash\n/,
    );
    expect(ends()).toEqual([
      ...["both task owner", "built x x", "clash owner 20", "during 1 owner", "first 1 owner", "fresh owner owner"],
      ...["later 1 owner", "task 1 20"],
    ]);
    expect(await task.cli("discard")).toMatchObject({ code: 1 });
    await task.cli("undo", "built", "both", "clash");
    expect(ends().slice(0, 3)).toEqual(["both 1 20", "clash 1 20", "during 1 owner"]);
    await task.cli("apply");
    expect(ends()).toEqual([
      ...["both task owner", "built x x", "clash owner 20", "during 1 owner", "first task owner"],
      ...["later task owner", "task task 20"],
    ]);
  });

  test("an edit that an undo took out outlasts a send-back, and the undo isn't taken for an edit", async () => {
    const { run, sh } = await startProject("mkdir n; cd n; for f in a 'b b' c; do seq 5 > \"$f\"; done");
    const task = await run({ folder: "n" }, start("sed -i s/1/task/ *"), done(), start("sed -i s/2/again/ a b*"));
    sh("sed -i s/task/mine/ n/a");
    await task.cli("undo", "a", "b b");
    await task.cli("steer", "Go on.");
    await until(async () => task.requests().length === 4 && (await task.view()).changes?.summary === "3 files +3 -3");

    const { stdout } = await task.cli("diff");
    expect(stdout).not.toContain("by you");
    // The versions that the file had while a command ran may be kept beside the edit.
    expect(sh(`cat '${/is kept in (.*)\./.exec(stdout)[1]}'/a/*`)).toMatch(/^mine\n/m);
    await task.cli("undo");
    expect(sh("cat n/*")).toBe(sh("seq 5").repeat(3));
  });

  test("an edit that the owner makes beside a running server outlasts the task's overwriting it", async () => {
    const { run, sh } = await startProject("mkdir n; echo first > n/a");
    const task = await run(
      { folder: "n" },
      start("echo up; sleep 600", { until: "up" }),
      meanwhile(() => sh("echo mine > n/a"), start("echo task > a")),
    );
    const [, copies] = /may have your edits, are in (.*)\)/.exec((await task.cli("diff")).stdout);
    expect(sh(`cat '${copies}'/*`)).toMatch(/^mine\n/);
  });

  test("a save that the owner makes during a command that writes the same file is neither undone nor lost", async () => {
    const { begin, laptop, sh } = await startProject(
      "mkdir n; cd n; for f in after before script removed reset sure; do echo first > $f; done",
    );
    const task = await begin(
      { folder: "n" },
      start(`mkdir made; echo task >> after; echo task > sure; chmod +x sure; ${untilFile("../go")}
        echo task > before; sh -c 'echo task > script; echo first > reset'; rm removed fresh`),
    );
    const copied = (text) =>
      Number(sh(`grep -rlx ${text} '${laptop.home}'/folders/*/.checkpoint/in-place/versions | wc -l`));
    await until(() => sh("cat n/sure") === "task\n" && copied("task") >= 2);
    sh("for f in after before script removed reset fresh made/mine; do echo mine >> $f; done", "n");
    await until(() => copied("mine") === 7);
    sh("touch go");
    await task.ended();

    const { stdout } = await task.cli("diff");
    const copies = [...stdout.matchAll(/may have your edits, are in (.*\/(\w+))\)/g)];
    expect(copies.map(([, , name]) => name)).toEqual(["after", "before", "fresh", "removed", "reset", "script"]);
    for (const [, folder] of copies) expect(sh(`cat '${folder}'/*`)).toContain("mine\n");
    expect((await task.cli("undo")).stdout).toMatch(/left as they are:\n {2}after\n/);
    expect(sh("cat after sure made/mine", "n")).toBe("first\ntask\nmine\nfirst\nmine\n");
  });

  test("undo leaves a file that a command only named, and one that the owner adds beside its copies", async () => {
    const { begin, sh } = await startProject("mkdir -p n/kit/in; cd n; echo first | tee named kit/in/a a.txt");
    const task = await begin(
      { folder: "n" },
      start(`cp -r kit copy; sed -i s/first/task/ *.txt; grep -q never named && sed -i 1d named; touch ready
        ${untilFile("../go")} && echo task > made`),
    );
    await until(() => sh("ls n").includes("ready"));
    sh("echo mine | tee named copy/in/mine new.txt; touch ../go", "n");
    await task.ended();
    await task.cli("undo");
    expect(sh("grep -r . copy *.txt named; test ! -e made", "n")).toBe(
      "copy/in/mine:mine\na.txt:first\nnew.txt:mine\nnamed:mine\n",
    );
  });

  test("what is too large for the checkpoint is read-only, until it narrows its folder or the owner says yes", async () => {
    const { begin, laptop, sh } = await startProject(`mkdir -p media/{notes,films}; echo a > media/notes/a
      truncate -s 3G media/films/long; echo old > media/films/list`);
    const approval = async (not) =>
      until(async () => (await itemsOf(laptop, "approvals")).find(({ id }) => id !== not));
    const task = await begin(
      {},
      start("echo new > new; cat media/notes/a; echo b > media/notes/a"),
      checkout("media"),
      start("echo b > notes/a; rm films/long"),
      checkout("films", { undo: false }),
      start("rm films/long"),
      checkout("films", { undo: false }),
      start("echo new > list; rm long"),
    );
    const first = await approval();
    expect(first.needs).toEqual(["no-undo"]);
    await laptop.cli("deny", first.id);
    await laptop.cli("approve", (await approval(first.id)).id);
    await task.ended();
    const news = task.news();
    expect(news[0]).toMatch(/read-only: \S+\/media\./);
    expect(news[1]).toMatch(/too large for the task's checkpoint[\s\S]*\na\n/);
    expect(news[2]).toMatch(/read-only: \S+\/media\/films\./);
    for (const refused of [news[3], news[5]]) expect(refused).toContain("Read-only file system");
    expect((await task.cli("diff")).stdout).toContain("aren't listed or undone: media/films/long.");
    await task.cli("undo");
    expect(sh("ls . media/films; cat media/notes/a media/films/list")).toBe(
      ".:\nmedia\n\nmedia/films:\nlist\na\nold\n",
    );
  });

  test("its changes outlast a killed keeper and a send-back, and an interrupted undo is finished", async () => {
    const { begin, laptop, sh, world } = await startProject("mkdir n; cd n; seq 2000 | split -l 4; echo a > a");
    const before = sh(EVERYTHING, "n");
    const killKeeper = () => {
      for (const pid of laptop.keeperPids()) process.kill(pid, "SIGKILL");
    };
    const wait = gate();
    const task = await begin({ folder: "n" }, start("rm x*; sleep 600"), done(), start("echo b > a"), () => {
      wait.open();
      return done();
    });
    await until(() => sh("ls", "n") === "a\n");
    killKeeper();
    await task.ended();
    await task.cli("steer", "Go on.");
    await wait.opened;
    await until(async () => (await task.view()).changes?.summary === "501 files +1 -2001");

    const undone = task.cli("undo");
    await until(() => sh("ls", "n") !== "a\n");
    killKeeper();
    expect(await undone).toMatchObject({ code: 0 });
    expect(sh(EVERYTHING, "n")).toBe(before);
    expect((await world.replies()).at(-1)).toContain("undone");
  });
});
