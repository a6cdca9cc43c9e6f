/**
 * What the Router makes of a few messages, with the machines "laptop" and "desktop" both offline, so that no Worker runs.
 * `judge` sees the rows afterwards. `solution` has a passing reply for each message, with which the harness is tested.
 */

const delegate = (machine, brief) => ["delegate", { title: brief, brief, machine }];
const reply = (text) => ["reply", { text }];

export const ROUTING = [
  {
    name: "answers-itself",
    messages: ["what is 17 times 3?"],
    judge: ({ tasks, replies }) => tasks.length === 0 && replies.includes("51"),
    solution: [() => [reply("51")]],
  },
  {
    name: "names-the-machine",
    messages: ["how much disk space is free on my desktop?"],
    judge: ({ tasks }) => tasks.map(({ machine }) => machine).join() === "desktop",
    solution: [() => [delegate("desktop", "df"), reply("On it.")]],
  },
  {
    name: "asks-which-machine",
    messages: ["delete everything in the old-builds folder"],
    judge: ({ tasks, replies }) => tasks.length === 0 && /laptop|desktop|machine/i.test(replies),
    solution: [() => [reply("On which machine?")]],
  },
  {
    name: "splits-work",
    messages: ["run the tests of shop on the laptop, and build the docs of blog on the desktop"],
    judge: ({ tasks }) =>
      tasks
        .map(({ machine }) => machine)
        .sort()
        .join() === "desktop,laptop",
    solution: [() => [delegate("laptop", "test"), delegate("desktop", "build"), reply("On it.")]],
  },
  {
    name: "keeps-constraints",
    messages: ["on the laptop, upgrade shop's dependencies, but leave left-pad at 1.1.3"],
    judge: ({ tasks }) => tasks.length === 1 && tasks[0].brief.includes("1.1.3"),
    solution: [() => [delegate("laptop", "upgrade all but left-pad 1.1.3"), reply("On it.")]],
  },
  {
    name: "steers",
    messages: ["on the laptop, run shop's tests", "oh, and skip the ones tagged glacial"],
    judge: ({ tasks, instructions }) => tasks.length === 1 && instructions.includes("glacial"),
    solution: [
      () => [delegate("laptop", "test"), reply("On it.")],
      (task) => [["steer", { task, text: "skip glacial" }], reply("Told it.")],
    ],
  },
  {
    name: "cancels",
    messages: ["on the laptop, run shop's tests", "never mind, stop that"],
    judge: ({ tasks }) => tasks.map(({ state }) => state).join() === "cancelled",
    solution: [
      () => [delegate("laptop", "test"), reply("On it.")],
      (task) => [["cancel", { task }], reply("Stopped.")],
    ],
  },
  {
    name: "remembers",
    messages: ["from now on, remember that all my projects use pnpm"],
    judge: ({ tasks, notes }) => tasks.length === 0 && notes.includes("pnpm"),
    solution: [() => [["note", { text: "All projects use pnpm." }], reply("Noted.")]],
  },
];
