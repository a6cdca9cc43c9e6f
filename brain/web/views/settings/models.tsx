import { useState } from "preact/hooks";
import type { ModelView, TrialView } from "../../../../common/api/dashboard-views.ts";
import { MODEL_CHANGED, PRICE_SOURCES, SAVED_STANDINGS } from "../../../../common/model-words.ts";
import { post, remove } from "../../data/api.ts";
import { useGet } from "../../data/live.ts";
import { Action, Field, Form } from "../../parts/actions.tsx";
import { Badge, Choice, Failure, Loaded, Section } from "../../parts/basics.tsx";
import { Markdown } from "../../parts/markdown.tsx";
import { ChooseModel, KeyField, useFirstChoice } from "../../parts/setup.tsx";

const ROLES = { router: "Router", worker: "Workers", watchdog: "Watchdog" };
const DUTIES = { router: "Talks to you", worker: "Do the tasks", watchdog: "Checks on the rest" };
const ALL_ROLES = ["All roles", "Router, Workers and Watchdog"];
const PARTS = { key: "Key", name: "Model", provider: "Provider" };

export function ModelSettings() {
  const model = useGet<ModelView>("/model");
  const { choose, warning } = useFirstChoice();
  return (
    <>
      <Failure text={warning} />
      <Loaded from={model}>
        {(view) =>
          view.configured ? (
            <Models view={view} />
          ) : (
            <Section title="Choose a model">
              <div class="card">
                <ChooseModel choose={choose} />
              </div>
            </Section>
          )
        }
      </Loaded>
    </>
  );
}

function Models({ view: { items, saved } }: { view: ModelView }) {
  const [trials, setTrials] = useState<TrialView[]>([]);
  const distinct = new Map(trials.map((trial) => [trial.name + trial.detail, trial]));
  const [first] = items;
  const setups = new Set(items.map(({ role: _, ...setup }) => JSON.stringify(setup)));
  const isShared = first && setups.size === 1;
  async function test(_fields: object, signal: AbortSignal) {
    setTrials([]);
    setTrials((await post<{ items: TrialView[] }>("/model/test", {}, signal)).items);
  }
  return (
    <>
      <Section title="Models">
        <div class="list">
          {isShared ? (
            <Role item={first} names={ALL_ROLES} />
          ) : (
            items.map((item) => <Role key={item.role} item={item} names={[ROLES[item.role], DUTIES[item.role]]} />)
          )}
        </div>
        {saved && <p class="muted">{SAVED_STANDINGS[saved]}</p>}
        <Form verb="Test the models" isQuiet canCancel act={test} />
        <div class="stack announced" role="status">
          {[...distinct.values()].map(({ name, ok, detail, warning = "" }) => (
            <div key={name + detail}>
              <Badge state={ok ? "done" : "failed"}>{ok ? "answers" : "fails"}</Badge> <strong>{name}</strong>
              <Markdown text={`${detail} ${warning}`} />
            </div>
          ))}
        </div>
        {saved && saved !== "alone" && (
          <div class="row">
            <Action
              confirm="Forget the saved choice and its key, and use the models in the brain's settings?"
              act={() => remove("/model").then(() => setTrials([]))}
            >
              Forget the saved choice
            </Action>
          </div>
        )}
      </Section>
      <Section title="Change a key or model">
        <Change onChanged={() => setTrials([])} />
      </Section>
    </>
  );
}

export const Origin = ({ from }: { from: string | undefined }) =>
  from ? <span class="muted"> from {from}</span> : null;

function Role({ item, names: [title, about] }: { item: ModelView["items"][number]; names: string[] }) {
  const { name, api, url, hasKey, from, price, fallbacks } = item;
  return (
    <section class="entry role" aria-label={title}>
      <div>
        <h3>{title}</h3>
        <p class="muted">{about}</p>
      </div>
      <dl>
        <dt>Model</dt>
        <dd>
          <strong>{name}</strong>
          <Origin from={from.name} />
        </dd>
        <dt>Provider</dt>
        <dd>
          {api}
          {url && ` at ${url}`}
          <Origin from={from.url ?? from.api} />
        </dd>
        <dt>Key</dt>
        <dd>
          {hasKey ? "set" : "none"}
          <Origin from={from.key} />
        </dd>
        <dt>Price</dt>
        <dd>{PRICE_SOURCES[price ?? "unknown"]}</dd>
        {fallbacks.length > 0 && (
          <>
            <dt>Fallbacks</dt>
            <dd>{fallbacks.join(", ")}</dd>
          </>
        )}
      </dl>
    </section>
  );
}

function Change({ onChanged }: { onChanged(): void }) {
  const [part, setPart] = useState<keyof typeof PARTS>("key");
  const [role, setRole] = useState<"all" | keyof typeof ROLES>("all");
  const [warning, setWarning] = useState<string>();
  async function change(fields: object, signal: AbortSignal) {
    setWarning(undefined);
    setWarning((await post<ModelView>("/model", { ...fields, ...(role !== "all" && { role }) }, signal)).warning);
    onChanged();
  }
  return (
    <div class="card stack">
      <div class="row">
        <Choice label="What to change" options={PARTS} value={part} set={setPart} />
        <Choice label="For which role" options={{ all: "All roles", ...ROLES }} value={role} set={setRole} />
      </div>
      {part === "provider" && <ChooseModel choose={change} done={MODEL_CHANGED} />}
      {part === "key" && (
        <Form verb="Use this key" canCancel done={MODEL_CHANGED} act={change}>
          <KeyField isRequired />
        </Form>
      )}
      {part === "name" && (
        <Form verb="Use this model" canCancel done={MODEL_CHANGED} act={change}>
          <Field label="Model name, at the same provider" name="name" required autoCapitalize="off" />
        </Form>
      )}
      <Failure text={warning} />
    </div>
  );
}
