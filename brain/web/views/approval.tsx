import type { ApprovalView } from "../../../common/api/approval-views.ts";
import { useGet } from "../data/live.ts";
import { ApprovalCard } from "../parts/approval-card.tsx";
import { Empty, Loaded, Section, View } from "../parts/basics.tsx";

/** The page that an approval's notification opens. `open` lists all the approvals that await an answer. */
export function Approval({ id, open }: { id: string | undefined; open: ApprovalView[] }) {
  const others = open.filter((approval) => approval.id !== id);
  return (
    <View title={id ? "Approval" : "Approvals"}>
      {id ? <Chosen id={id} /> : others.length === 0 && <Empty>Nothing is waiting for approval.</Empty>}
      {others.length > 0 && (
        <Section title={id ? "Also waiting" : "Waiting"}>
          {others.map((approval) => (
            <ApprovalCard key={approval.id} approval={approval} />
          ))}
        </Section>
      )}
    </View>
  );
}

function Chosen({ id }: { id: string }) {
  return (
    <section aria-label="This approval">
      <h2 class="unseen">This approval</h2>
      <Loaded from={useGet<ApprovalView>(`/approvals/${id}`)}>
        {(approval) => <ApprovalCard approval={approval} />}
      </Loaded>
    </section>
  );
}
