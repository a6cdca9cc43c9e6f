import { type Command, Option } from "commander";
import { BUILT_IN_APIS } from "../../common/model-words.ts";
import { command, listing } from "./declare.ts";

const roleOption = () =>
  new Option("--role <role>", "for this role alone (default: the Router and Workers)").choices([
    "router",
    "worker",
    "watchdog",
  ]);

function addModelCommands(program: Command): void {
  const models = () => import("./commands/model.ts");
  const model = listing(
    command(program, "model", "Show, test or change the models and keys, with no restart.", "farhand model"),
  ).action(async (options) => (await models()).show(options));
  listing(command(model, "test", "Try each model and fallback with a short call.", "farhand model test")).action(
    async (_options, self: Command) => (await models()).test(self.optsWithGlobals()),
  );
  command(
    model,
    "set [name]",
    "Use another model or provider. With --api or --url, the key is read from a hidden prompt or standard input.",
    "farhand model set --api anthropic",
    "farhand model set claude-opus-5-5 --role worker",
    "farhand model set qwen3 --url http://127.0.0.1:11434/v1 </dev/null",
  )
    .addOption(new Option("--api <api>", "the provider; a package is named in farhand.toml").choices(BUILT_IN_APIS))
    .option("--url <url>", "the base URL of a server of your own")
    .addOption(roleOption())
    .action(async (name, options) => (await models()).set(name, options));
  command(model, "key", "Replace the key. It is read from a hidden prompt or standard input.", "farhand model key")
    .addOption(roleOption())
    .action(async (options) => (await models()).key(options));
  command(model, "reset", "Forget the saved choice, and use the settings' models.", "farhand model reset").action(
    async () => (await models()).reset(),
  );
}

export function addSetupCommands(program: Command): void {
  addModelCommands(program);
  listing(
    command(
      program,
      "time-zone [name]",
      "Show or choose the zone of caps, usage, timers and schedules. With auto, it follows your CLI and browser.",
      "farhand time-zone Asia/Kathmandu",
    ),
  ).action(async (name, options) => (await import("./commands/time-zone.ts")).timeZone(name, options));
}
