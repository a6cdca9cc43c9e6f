import { create } from "@bufbuild/protobuf";
import { convert } from "html-to-text";
import { Lexer, marked } from "marked";
import { expect, onTestFinished, test } from "vitest";
import { startTaskJob } from "../../../brain/calls/awaited-jobs.ts";
import { messageOf, plainMessage } from "../../../brain/connectors/feishu/post.ts";
import { htmlOf } from "../../../brain/connectors/mail/html.ts";
import { forGitHub } from "../../../brain/connectors/markup.ts";
import { richMessage } from "../../../brain/connectors/slack/blocks.ts";
import { mirrorApprovals } from "../../../brain/machines/approvals.ts";
import { endJob } from "../../../brain/machines/jobs.ts";
import { leadOf } from "../../../brain/threads/chat-length.ts";
import { ApprovalSchema } from "../../../common/gen/farhand/v1/link_pb.ts";
import { HOST_NOT_APPROVED } from "../../../common/limits.ts";
import { codeBlock, literal, quoted } from "../../../common/literal.ts";
import { makeRig, says } from "../../support/agent-rig.ts";
import { tellWorkers } from "../../support/upkeep.ts";

const TEXTS = [
  "rm -f build/*.o dist/*.js",
  "echo `id` ``a`` ```",
  "<b>x</b> <at user_id=all> &amp; @acme/all",
  "__init__.py ~a~ [x](http://y) a\\*b",
  "`",
  "# one",
];

/** The pieces of text that the dashboard's parser finds, by kind. */
function piecesOf(post) {
  const pieces = [];
  void marked.walkTokens(
    new Lexer({ gfm: true, breaks: true }).lex(post),
    ({ type, text }) => void pieces.push([type, text]),
  );
  return pieces;
}

async function workingTask() {
  const rig = await makeRig(() => says());
  onTestFinished(rig.close);
  const id = await rig.begin("Work.");
  let reply = 0;
  const run = (line, then) =>
    rig.store.transact(async (tx) => {
      await then(tx, await startTaskJob(tx, id, { reply: ++reply, index: 0 }, { case: "command", value: { line } }));
      await tellWorkers(tx);
    });
  return { rig, id, run };
}

test("an approval's notice shows its command and title exactly, and says when the command is cut", async () => {
  const { rig, run } = await workingTask();
  await rig.store.db.updateTable("tasks").set({ title: "Clean *.o and *.js" }).execute();
  async function noticeFor(line) {
    await run(line, (tx, job) => {
      const asked = create(ApprovalSchema, { id: job.id, jobId: job.id, needs: ["unconfined"] });
      return mirrorApprovals(tx, { machineId: "m", linkId: "", journalId: "" }, [asked]);
    });
    return (await rig.replies()).at(-1);
  }
  for (const line of [...TEXTS, "a\n```\n\n  b"]) {
    const pieces = piecesOf(await noticeFor(line));
    expect(pieces).toContainEqual(["code", line]);
    expect(pieces).toContainEqual(["codespan", "Clean *.o and *.js"]);
  }
  expect(await noticeFor("ls \u001b[2K\r\u202e")).toContain("ls \\u001b[2K\\r\\u202e");
  expect(await noticeFor(`echo ${"x".repeat(400)}`)).toContain("cut here, to the first 300 of its 405 characters");
});

test("a title or path is plain where it can be, and otherwise survives Markdown", () => {
  expect([quoted("Fix my_app"), literal("/a b/c_d.txt")]).toEqual(['"Fix my_app"', "/a b/c_d.txt"]);
  for (const text of [...TEXTS, " a  b "]) {
    expect(piecesOf(`${literal(text)} in ${quoted(text)}.`).filter(([type]) => type === "codespan")).toEqual([
      ["codespan", text],
      ["codespan", text],
    ]);
  }
});

test("no service reads a command as markup, and no chat gets half of one", () => {
  for (const text of TEXTS) {
    const post = `Run:\n${codeBlock(text)}\nin ${literal(text)}.`;
    const slack = richMessage(post);
    expect(slack.blocks[0].elements.slice(1)).toMatchObject([
      { type: "rich_text_preformatted", elements: [{ type: "text", text }] },
      { elements: [{}, { type: "text", text, style: { code: true } }, {}] },
    ]);
    expect(slack).toMatchObject({ mrkdwn: false, text: expect.not.stringMatching(/[<>]/) });
    expect(JSON.parse(messageOf(post).content).zh_cn.content[1]).toEqual([{ tag: "code_block", text }]);
    expect(plainMessage(post).content).not.toMatch(/<\/?b>|<at|\]\(/);
    expect(convert(htmlOf(post), { wordwrap: false }).split(text)).toHaveLength(3);
    expect(forGitHub(`${post} @acme/all`)).toBe(`${post} @\u200bacme/all`);
  }
  expect(leadOf(`Run this:\n${codeBlock("rm *.o ".repeat(100))}`)).toBe("Run this:…\nThe whole is in the file.");
});

test.each([
  { state: "denied", reason: "The owner refused it." },
  { state: "exited", exitCode: 7, reason: `Farhand refused a.example:443: ${HOST_NOT_APPROVED}.` },
])("refusals add up whatever runs between them, until the owner speaks ($state)", async (refusal) => {
  const { rig, id, run } = await workingTask();
  async function refuse(times) {
    for (let count = 0; count < times; count++) {
      await run("ls", (tx, job) => endJob(tx, job.id, { state: "exited", exitCode: 0 }));
      await run("deploy", (tx, job) => endJob(tx, job.id, refusal));
    }
    return (await rig.task(id)).state;
  }
  expect([await refuse(5), await refuse(1)]).toEqual(["working", "paused"]);
  await rig.steer(id, "Go on.");
  expect(await refuse(5)).toBe("working");
});
