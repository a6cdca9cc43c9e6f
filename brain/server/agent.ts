import type { Agent } from "../api/http/route.ts";
import type { RemoteServers } from "../calls/results/errands.ts";
import { rulesOf } from "../connectors/settings.ts";
import type { Role } from "../loop/role.ts";
import { POLICY, promptTarget, rulesTarget, rulesText, tunedText } from "../memory/tuning.ts";
import type { Caps } from "../models/budget.ts";
import { contextSizeOf } from "../models/context-size.ts";
import { createGate, type NamedModel } from "../models/gate.ts";
import { showingImages } from "../models/images.ts";
import type { ModelSettings } from "../models/model.ts";
import type { Prices } from "../models/prices.ts";
import { createModel } from "../models/provider.ts";
import { ROUTER_PROMPT } from "../roles/router/prompt.ts";
import { routerRole } from "../roles/router/router.ts";
import { watchdogRole } from "../roles/watchdog/watchdog.ts";
import { WORKER_PROMPT } from "../roles/worker/prompt.ts";
import { workerRole } from "../roles/worker/worker.ts";
import type { Values } from "../settings/definitions.ts";
import type { Settings } from "../settings/load.ts";
import { namedModel } from "../settings/models.ts";
import type { Db, Store } from "../store/store.ts";
import type { RoleName } from "../store/tables.ts";
import { BUILT_IN_PRESETS, presetOf } from "../tasks/presets.ts";

export function capsOf(values: Values): Caps {
  const cap = (of: keyof Caps) => ({ usd: values[`budget.${of}_usd`], tokens: values[`budget.${of}_tokens`] });
  return { task: cap("task"), day: cap("day") };
}

const PROMPTS = { router: ROUTER_PROMPT, worker: WORKER_PROMPT };

/** The base texts of everything that the owner can tune while the brain runs, from the release and the settings. */
export function tunablesOf({ values, tables }: Settings): Map<string, string> {
  const rules = [...rulesOf(tables.sources)].filter(([name]) => !name.startsWith("schedule."));
  return new Map([
    [promptTarget("router"), PROMPTS.router],
    [promptTarget("worker"), PROMPTS.worker],
    [POLICY, values[POLICY]],
    ...rules.map(([name, given]) => [rulesTarget(name), rulesText(given)] as const),
  ]);
}

async function tunedRouter(db: Db, role: Role): Promise<Role> {
  const text = await tunedText(db, promptTarget("router"));
  return text ? { ...role, prompt: role.prompt.replace(ROUTER_PROMPT, () => text) } : role;
}

/** Builds the roles. All their models share one gate. */
export function createAgent(
  store: Store,
  { values, tables, origins }: Settings,
  models: Record<RoleName, ModelSettings>,
  remote: RemoteServers,
  prices: Prices,
): Agent {
  const connect = (settings: ModelSettings) => ({
    name: settings.name,
    settings,
    contextSize: contextSizeOf(settings),
    call: showingImages(store.db, createModel(settings), values["model.images"] ?? settings.api !== "deepseek"),
  });
  /**
   * Fallbacks, and the models that presets and forks name. They are cached, because each remembers its context size.
   */
  const others = new Map<string, NamedModel>();
  function other(role: RoleName, name: string): NamedModel {
    const model = others.get(`${role} ${name}`) ?? connect(namedModel(models[role], name));
    others.set(`${role} ${name}`, model);
    return model;
  }
  function chainOf(role: RoleName): NamedModel[] {
    const isSizedByOwner = (origins[`${role}.context`] ?? origins["model.context"]) !== "default";
    const own = { ...connect(models[role]), ...(isSizedByOwner && { contextSize: undefined }) };
    return [own, ...(values[`${role}.fallback`] ?? []).map((name) => other(role, name))];
  }
  const chains = { router: chainOf("router"), worker: chainOf("worker"), watchdog: chainOf("watchdog") };
  const gate = createGate({
    store,
    caps: capsOf(values),
    prices,
    callsAtOnce: values["model.calls_at_once"],
    modelsOf: (role, named) => (named ? [other(role, named)] : chains[role]),
  });
  const engine = (role: RoleName) => ({
    model: gate(role),
    context: values[`${role}.context`] ?? values["model.context"],
  });
  const presets = new Map(Object.entries({ ...BUILT_IN_PRESETS, ...tables.presets }));
  for (const { model } of presets.values()) if (model) namedModel(models.worker, model);
  const router = routerRole(engine("router"), presets, rulesOf(tables.sources).size > 0, tables.agents);
  const watchdog = watchdogRole(engine("watchdog"));
  /** Worker roles, cached by a task's stored preset and the tuned prompt. */
  const workers = new Map<string, Role>();
  return {
    async roleOf(db, { id, role }) {
      if (role === "watchdog") return watchdog;
      if (role === "router") return tunedRouter(db, router);
      const { preset = "{}" } =
        (await db.selectFrom("tasks").select("preset").where("id", "=", id).executeTakeFirst()) ?? {};
      const prompt = (await tunedText(db, promptTarget("worker"))) || undefined;
      const [key, options] = [
        JSON.stringify([preset, prompt]),
        { maxSteps: values["tasks.max_steps"], remote, search: tables.search, prompt },
      ];
      const worker = workers.get(key) ?? workerRole(engine("worker"), { ...options, preset: presetOf({ preset }) });
      workers.set(key, worker);
      return worker;
    },
    checkModel: (role, name) => void namedModel(models[role], name),
  };
}
