import type { Agent } from "../../api/route.ts";
import type { Caps } from "../../models/budget.ts";
import { createGate } from "../../models/gate.ts";
import type { ModelSettings } from "../../models/model.ts";
import { openPrices } from "../../models/prices.ts";
import { createModel } from "../../models/provider.ts";
import { routerRole } from "../../roles/router/router.ts";
import { workerRole } from "../../roles/worker/worker.ts";
import type { Store } from "../../store/store.ts";
import type { RoleName } from "../../store/tables.ts";
import type { Values } from "../settings/definitions.ts";
import { brainFiles } from "../settings/files.ts";
import type { Settings } from "../settings/load.ts";
import { namedModel } from "../settings/models.ts";

export function capsOf(values: Values): Caps {
  const cap = (of: keyof Caps) => ({ usd: values[`budget.${of}_usd`], tokens: values[`budget.${of}_tokens`] });
  return { task: cap("task"), day: cap("day") };
}

/** The roles, each with its models behind the one gate. */
export function createAgent(store: Store, { home, values }: Settings, models: Record<RoleName, ModelSettings>): Agent {
  const connect = (settings: ModelSettings) => ({ name: settings.name, call: createModel(settings) });
  const chainOf = (role: RoleName) =>
    [models[role], ...(values[`${role}.fallback`] ?? []).map((name) => namedModel(models[role], name))].map(connect);
  const chains = { router: chainOf("router"), worker: chainOf("worker") };
  const gate = createGate({
    store,
    caps: capsOf(values),
    prices: openPrices(brainFiles(home).prices),
    callsAtOnce: values["model.calls_at_once"],
    modelsOf: (role, named) => (named ? [connect(namedModel(models[role], named))] : chains[role]),
  });
  const engine = (role: RoleName) => ({
    model: gate(role),
    context: values[`${role}.context`] ?? values["model.context"],
  });
  return {
    roles: { router: routerRole(engine("router")), worker: workerRole(engine("worker"), values["tasks.max_steps"]) },
    checkModel: (role, name) => void namedModel(models[role], name),
  };
}
