import type { ApprovalView } from "../../../common/api/approval-views.ts";
import type { MachineView } from "../../../common/api/views.ts";
import { type Page, remove } from "../data/api.ts";
import { useGet } from "../data/live.ts";
import { Action } from "../parts/actions.tsx";
import { ApprovalCard } from "../parts/approval-card.tsx";
import { Badge, Empty, Failure, Fold, Loaded, Section, Time, View } from "../parts/basics.tsx";
import { Icon } from "../parts/icons.tsx";
import { Jobs } from "../parts/jobs.tsx";
import { PairMachine } from "../parts/setup.tsx";

export function Machines({ approvals }: { approvals: ApprovalView[] }) {
  return (
    <View title="Machines">
      <Loaded from={useGet<Page<MachineView>>("/machines")}>
        {({ items }) =>
          items.length === 0 ? (
            <Empty icon="machines" title="No machine is paired">
              Farhand works on your own computers, in a sandbox. Each dials the brain, so none needs an open port.
            </Empty>
          ) : (
            items.map((machine) => (
              <Machine
                key={machine.name}
                machine={machine}
                approvals={approvals.filter((approval) => approval.machine === machine.name)}
              />
            ))
          )
        }
      </Loaded>
      <Section title="Pair a machine">
        <div class="card stack">
          <p class="muted">An invite pairs one machine.</p>
          <PairMachine />
        </div>
      </Section>
    </View>
  );
}

function Machine({ machine, approvals }: { machine: MachineView; approvals: ApprovalView[] }) {
  const { name, online, since, paused, version, platform, sandbox, allowsUnconfined, workspaces, secrets } = machine;
  const noSandbox = allowsUnconfined ? "None: jobs run unconfined, without asking" : "None: every job asks first";
  const warning = `Revoke ${name}? Its tasks end, and it needs a new invite to connect again.`;
  return (
    <article class="card stack" aria-label={name}>
      <header class="row spread">
        <div class="row">
          <Icon name="machines" />
          <h2>{name}</h2>
          <Badge state={online ? "online" : "offline"} />
          {machine.needsUpgrade && <Badge state="failed">needs an upgrade</Badge>}
          {paused && <Badge state="paused" />}
        </div>
        <Action kind="quiet small danger" confirm={warning} act={() => remove(`/machines/${name}`)}>
          Revoke
        </Action>
      </header>
      <Failure
        text={machine.policyProblem && `New jobs wait until the policy is corrected. ${machine.policyProblem}`}
      />
      {version ? (
        <dl>
          <dt>{online ? "Connected" : "Last seen"}</dt>
          <dd>
            <Time at={since} />
          </dd>
          <dt>Version</dt>
          <dd>
            {version} on {platform}
          </dd>
          <dt>Sandbox</dt>
          <dd>{sandbox === "none" ? noSandbox : (sandbox ?? "Unknown")}</dd>
          <dt>Workspaces</dt>
          <dd>
            {workspaces.map((path) => (
              <div key={path}>
                <code>{path}</code>
              </div>
            ))}
          </dd>
          <dt>Secrets</dt>
          <dd>
            {secrets.length === 0
              ? "None"
              : secrets.map(({ name, hosts }) => (
                  <div key={name}>
                    <code>{name}</code> {hosts.length > 0 ? `for ${hosts.join(", ")}` : "with no host"}
                  </div>
                ))}
          </dd>
        </dl>
      ) : (
        <p class="muted">
          It is paired, and has never connected. Run <code>farhand-daemon install</code> there.
        </p>
      )}
      {approvals.map((approval) => (
        <ApprovalCard key={approval.id} approval={approval} />
      ))}
      <Fold title="Jobs">
        <Jobs query={`machine=${name}`} />
      </Fold>
    </article>
  );
}
