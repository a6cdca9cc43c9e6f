/** The commands for what the brain has on record: sessions, triggers, spending and memory. */
import { type Command, Option } from "commander";
import { command, listing } from "./declare.ts";

export function addRecordCommands(program: Command): void {
  addSessionCommands(
    command(program, "session", "See, check, fork or mend what a model saw and did.", "farhand session show router"),
  );
  addTriggerCommands(program);
  addMemoryCommands(program);

  const spending = () => import("./commands/usage.ts");
  const usage = listing(
    command(program, "usage", "Show tokens and cost, against today's cap.", "farhand usage --by task"),
  )
    .addOption(
      new Option("--by <what>", "what each line is").choices(["day", "role", "model", "task", "call"]).default("day"),
    )
    .option("--days <count>", "how far back totals go", "30")
    .option("--session <id>", "only this task's, or the Router's")
    .option("--limit <count>", "how many lines", "50")
    .action(async (options) => (await spending()).usage(options));
  command(usage, "renew", "Allow today's cap once more, and resume what it has paused.", "farhand usage renew").action(
    async () => (await spending()).renew(),
  );
}

function addSessionCommands(session: Command): void {
  const sessions = () => import("./commands/sessions.ts");
  listing(command(session, "list", "List sessions, newest first.", "farhand session list"))
    .option("--limit <count>", "how many", "50")
    .action(async (options) => (await sessions()).list(options));
  listing(
    command(
      session,
      "show <id>",
      "Show a session's events, or the exact request of one step.",
      "farhand session show task_5k2m9x0d",
      "farhand session show router --step 42",
    ),
  )
    .option("--step <number>", "print that step's request")
    .option("--last <count>", "how many events", "100")
    .option("--full", "don't shorten long texts")
    .action(async (id, options) => (await sessions()).show(id, options));
  listing(
    command(
      session,
      "search <words...>",
      "Find the events that hold every word.",
      "farhand session search ECONNREFUSED",
    ),
  )
    .option("--session <id>", "only in this one")
    .option("--limit <count>", "how many", "20")
    .action(async (words, options) => (await sessions()).search(words, options));
  command(
    session,
    "export <id>",
    "Print a session's whole log, as a line of JSON for each event.",
    "farhand session export router > router.jsonl",
  ).action(async (id) => (await sessions()).exportLog(id));
  command(
    session,
    "replay <id>",
    "Rebuild every request and check it against its recorded hash. Nothing runs.",
    "farhand session replay router",
  ).action(async (id) => (await sessions()).replay(id));
  command(
    session,
    "fork <id>",
    "Take a step again in a new session, with another instruction or model.",
    'farhand session fork task_5k2m9x0d --step 12 --instruction "use pnpm"',
  )
    .requiredOption("--step <number>", "from `farhand session show`")
    .option("--instruction <text>", "what to tell it first")
    .option("--model <name>", "another model of the same provider, or API:NAME")
    .option("--trial", "only show the reply, and run none of its calls; the Router's forks always do")
    .action(async (id, options) => (await sessions()).fork(id, options));
  listing(command(session, "doctor <id>", "Say what is wrong with a session.", "farhand session doctor router --probe"))
    .option("--probe", "send a harmless request on its history, and the same in a fresh session")
    .option("--repair", "have it go on from a fresh window; nothing is deleted")
    .action(async (id, options) => (await import("./commands/session-doctor.ts")).doctor(id, options));
}

function addTriggerCommands(program: Command): void {
  const triggers = () => import("./commands/triggers.ts");
  listing(
    command(
      program,
      "triggers",
      "List what came in, what became of it and why.",
      "farhand triggers --missed",
      "farhand triggers --try new.toml",
    ),
  )
    .addOption(new Option("--false", "only those that woke the agent for nothing").conflicts("missed"))
    .option("--missed", "only those that it probably should have taken up")
    .option("--source <name>", "only this source's")
    .option("--thread <id>", "only this thread's")
    .option("--limit <count>", "how many", "50")
    .addOption(
      new Option("--try [file]", "show what a changed farhand.toml would have done").conflicts([
        "false",
        "missed",
        "source",
        "thread",
      ]),
    )
    .action(async (options) => (await triggers()).triggers(options));
  listing(command(program, "sources", "List the sources, and any trouble with them.", "farhand sources")).action(
    async (options) => (await triggers()).sources(options),
  );
  const source = command(program, "source", "Test a source, or pair your account there.", "farhand source check");
  listing(
    command(source, "check [name]", "Test the credentials of every source, or of one.", "farhand source check github"),
  ).action(async (name, options) => (await triggers()).check(name, options));
  command(source, "pair <name>", "Make a link that pairs your chat account.", "farhand source pair telegram").action(
    async (name) => (await triggers()).pair(name),
  );
  command(
    source,
    "unpair <name>",
    "Unpair every account that was paired there.",
    "farhand source unpair telegram",
  ).action(async (name) => (await triggers()).unpair(name));
}

function addMemoryCommands(program: Command): void {
  const memory = () => import("./commands/memory.ts");
  listing(
    command(program, "notes", "List what the agent remembers, and what it would like to.", "farhand notes"),
  ).action(async (options) => (await memory()).notes(options));
  const note = command(
    program,
    "note",
    "Add, edit, accept, share or delete a note.",
    'farhand note add "shop uses pnpm"',
  );
  command(
    note,
    "add <text...>",
    "Add a note for the Router and for Workers.",
    'farhand note add "shop uses pnpm"',
  ).action(async (words) => (await memory()).save(undefined, words));
  command(
    note,
    "edit <id> <text...>",
    "Replace a note's text.",
    'farhand note edit note_4d9k2a "shop uses bun"',
  ).action(async (id, words) => (await memory()).save(id, words));
  command(
    note,
    "accept <id>",
    "Put a note that the Router has proposed in force.",
    "farhand note accept note_4d9k2a",
  ).action(async (id) => (await memory()).save(id));
  command(note, "share <id>", "Show a note where outsiders read too.", "farhand note share note_4d9k2a").action(
    async (id) => (await memory()).share(id, true),
  );
  command(note, "unshare <id>", "Keep a note to your own threads again.", "farhand note unshare note_4d9k2a").action(
    async (id) => (await memory()).share(id, false),
  );
  command(note, "delete <id>", "Delete a note.", "farhand note delete note_4d9k2a").action(async (id) =>
    (await memory()).remove(id),
  );
  listing(
    command(
      program,
      "search <words...>",
      "Find past tasks and messages that hold every word.",
      "farhand search flaky checkout",
    ),
  )
    .option("--limit <count>", "how many", "20")
    .action(async (words, options) => (await memory()).search(words, options));
}
