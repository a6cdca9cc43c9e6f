/** A rig's side of sources: triggers from them, and what reaches their channels. */
import { admit } from "../../brain/intake/admit.ts";
import { deliverPosts } from "../../brain/threads/delivery.ts";
import { getThread } from "../../brain/threads/threads.ts";
import { does, says } from "./agent-rig.ts";
import { heardBy } from "./scripts.ts";
import { advanceTasks } from "./upkeep.ts";

const RULES = {
  mode: "explicit",
  groups: ["shop"],
  modes: {},
  allow: ["alice"],
  owners: ["olive"],
  bots: [],
  strangers: "ignore",
};

/** A model whose Router makes these calls for each thing that it hears. By default a Worker waits for a long command. */
export const modelOf =
  (router, worker = ({ news }) => (news.includes("[Task:") ? does(["start", { command: "sleep 1d" }]) : says())) =>
  (_request, about) =>
    about.isRouter ? does(...heardBy(about).flatMap((heard) => router(heard) || [])) : worker(about);

export const delegating =
  (fields = {}) =>
  ({ kind, thread }) =>
    kind !== "Task" && [["delegate", { title: "Work", brief: "Do it.", thread, ...fields }]];

export function withSource(rig, { style = "letter", ...rules } = {}) {
  const { store } = rig;
  const source = { name: "hub", style, rules: { ...RULES, ...rules } };
  const sent = [];
  const channel = {
    gapMs: 0,
    send: async ({ thread, text }) => void sent.push([thread, text]),
    wasSent: async () => false,
  };
  let count = 0;
  return Object.assign(rig, {
    channel,
    hear(sender, text, fields = {}, { routers = undefined, ...otherRules } = {}) {
      const incoming = {
        id: String(++count),
        kind: "message",
        group: "shop",
        thread: "hub:1",
        isAddressed: true,
        sender,
        text,
      };
      return store.transact((tx) =>
        admit(tx, { ...source, routers, rules: { ...source.rules, ...otherRules } }, { ...incoming, ...fields }),
      );
    },
    /** Lets the Router act, starts the tasks that there is room for, and lets their Workers act. */
    async run(limit = 100) {
      await rig.settle();
      // A machine that is only a row can't make the folder that an outsider's task must have.
      const fresh = await store.db
        .updateTable("folders")
        .set({ outsiders: 0 })
        .where("outsiders", "=", 1)
        .returning("taskId")
        .execute();
      await store.transact((tx) => advanceTasks(tx, limit));
      for (const { taskId } of fresh)
        await store.db.updateTable("folders").set({ outsiders: 1 }).where("taskId", "=", taskId).execute();
      await rig.settle();
    },
    tasks: () => store.db.selectFrom("tasks").selectAll().orderBy("createdAt").orderBy("title").execute(),
    trigger: (id) => store.db.selectFrom("triggers").selectAll().where("id", "=", id).executeTakeFirst(),
    routerOf: async (thread) => (await getThread(store.db, thread)).router,
    routerCalls: () => rig.requests.filter(({ isRouter }) => isRouter).length,
    workerNews: () => rig.requests.filter(({ isRouter }) => !isRouter).map(({ news }) => news),
    async posts() {
      for (let round = 0; round < 5; round++) await deliverPosts(store, "hub", channel, new AbortController().signal);
      return sent;
    },
  });
}
