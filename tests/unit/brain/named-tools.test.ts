import { create } from "@bufbuild/protobuf";
import { expect, test } from "vitest";
import { folderNotice } from "../../../brain/folders/notice.ts";
import { getMachine } from "../../../brain/machines/machines.ts";
import { recordProjects } from "../../../brain/machines/projects.ts";
import { routerRole } from "../../../brain/roles/router/router.ts";
import { workerRole } from "../../../brain/roles/worker/worker.ts";
import { briefing } from "../../../brain/tasks/briefing.ts";
import { BUILT_IN_PRESETS } from "../../../brain/tasks/presets.ts";
import { FolderKind, PreparedSchema } from "../../../common/gen/farhand/v1/folder_pb.ts";
import { does, says } from "../../support/agent-rig.ts";
import { startRig } from "../../support/test-rig.ts";

/** The names of most tools are everyday words too, so those count only where they are worded as a tool. */
const NAMED = [
  /\b(recall|steer|judge|subscribe)\b/g,
  /\b(\w+) \{\w/g,
  /\b(?:[Uu]se|[Cc]all|with) (start|stop|output|input|read|write|edit|report|fetch|send|reply|cancel|timer|delegate)\b/g,
  /\b(start) answers/g,
  /\b(use) \w+ \{/g,
  /\bsend (edit)s\b/g,
];

/** The tools that a request names, but neither offers nor spells out with their arguments as going through `use`. */
function undescribed({ prompt, tools, messages }, more = "") {
  const text = [prompt, ...tools.map(({ description }) => description), ...messages.map(({ text }) => text), more].join(
    "\n",
  );
  const offered = tools.map(({ name }) => name);
  const throughUse = offered.includes("use") ? [...text.matchAll(/\b(\w+) \{\w/g)].map(([, name]) => name) : [];
  const named = new Set(NAMED.flatMap((pattern) => [...text.matchAll(pattern)].map(([, name]) => name)));
  return [...named].filter((name) => !offered.includes(name) && !throughUse.includes(name));
}

const FOLDERS = [
  { kind: FolderKind.CLONE },
  { kind: FolderKind.PLAIN, repositories: ["shop"], inPlace: { tooLarge: ["data"] } },
];
const PRESETS = { ...BUILT_IN_PRESETS, docs: { tools: ["read", "edit", "write"] }, reader: { tools: ["read"] } };

test.each(Object.entries(PRESETS))(
  "a Worker is pointed only to tools that its preset has: %s",
  async (_name, preset) => {
    const hasStart = preset.tools?.includes("start") ?? true;
    const work = () => (hasStart ? does(["start", { command: "make" }]) : does(["read", { path: "big" }]));
    const rig = await startRig((_, { isSummary }) =>
      isSummary ? says("Notes.") : rig.requests.length === 1 ? says("Hm.") : work(),
    );
    const remote = new Map([["wiki", {}]]);
    rig.roles.worker = workerRole({ model: rig.roles.worker.model, context: 6000 }, { maxSteps: 99, preset, remote });
    const id = await rig.begin(`Work. ${"Take care. ".repeat(1000)}`);
    for (let page = 0; page < 6; page++) await rig.settle().then(() => rig.endJobs("text ".repeat(2000)));

    const task = { ...(await rig.task(id)), brief: "Work.", preset: JSON.stringify(preset) };
    const terms = { readsWorkspaces: true, hasUse: preset.tools?.includes("use") ?? true };
    const notices = [
      briefing(task, await getMachine(rig.store.db, "m"), { id: "github:a/b#1", style: "letter" }),
      ...FOLDERS.map((folder) => folderNotice({ taskId: id }, create(PreparedSchema, folder), terms)),
    ];
    const requests = rig.requests.filter(({ isSummary }) => !isSummary);
    expect(JSON.stringify(requests.map(({ messages }) => messages))).toMatch(/characters left out.*log was shortened/);
    expect([...new Set(requests.flatMap((request) => undescribed(request, notices.join("\n"))))]).toEqual([]);
  },
);

test("the Router and the Watchdog are pointed only to tools that they have", async () => {
  const rig = await startRig(() => says("Hello."));
  rig.roles.router = routerRole(rig.roles.router, undefined, true);
  const projects = Array.from({ length: 99 }, (_, at) => ({ workspace: "/code", folder: `p${at}` }));
  await rig.store.transact((tx) => recordProjects(tx, "m", { projects }));
  await rig.say("Hello.");
  await rig.settle();
  const { prompt, tools } = rig.roles.watchdog;
  const watchdogs = { prompt, tools: tools.map(({ spec }) => spec), messages: [] };
  expect([undescribed(rig.requests[0]), undescribed(watchdogs)]).toEqual([[], []]);
});
