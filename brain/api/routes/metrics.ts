/** Prometheus metrics. Those counted in the database are the same on every replica. */
import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from "prom-client";
import { dayIn } from "../../../common/zoned-time.ts";
import { BILLIONTHS, total } from "../../models/budget.ts";
import { spending } from "../../models/ledger.ts";
import type { Store } from "../../store/store.ts";
import { ownersZone } from "../../store/time-zone.ts";

export function createMetrics({ db, now }: Store, links: Map<string, unknown>) {
  const registry = new Registry();
  const registers = [registry];
  function gauge(
    name: string,
    help: string,
    label: string | undefined,
    read: () => Promise<{ key?: string; value: number }[]>,
  ) {
    new Gauge({
      ...{ name: `farhand_${name}`, help, labelNames: label ? [label] : [], registers },
      async collect() {
        const rows = await read();
        this.reset();
        for (const { key = "", value } of rows) this.set(label ? { [label]: key } : {}, value);
      },
    });
  }
  const count = db.fn.countAll<number>().as("value");
  const byState = (table: "tasks" | "jobs") => () =>
    db.selectFrom(table).select(["state as key", count]).where("endedAt", "is", null).groupBy("state").execute();
  const today = async (column: string) =>
    db
      .selectFrom(spending(db))
      .select(["role as key", total(column).as("value")])
      .where("day", "=", dayIn(now(), await ownersZone(db)))
      .groupBy("role")
      .execute();

  gauge("open_tasks", "Tasks that haven't ended.", "state", byState("tasks"));
  gauge("open_jobs", "Jobs that haven't ended.", "state", byState("jobs"));
  gauge("machines_online", "Machines linked to any replica.", undefined, () =>
    db.selectFrom("machines").select(count).where("linkId", "is not", null).execute(),
  );
  gauge("links", "Machines linked to this replica.", undefined, async () => [{ value: links.size }]);
  gauge("due_sessions", "Sessions with unread events.", undefined, () =>
    db
      .selectFrom("sessions")
      .select(count)
      .whereRef("wokenSeq", ">", "readSeq")
      .where("state", "=", "active")
      .execute(),
  );
  gauge("waiting_posts", "Posts in the outbox.", undefined, () =>
    db.selectFrom("outbox").select(count).where("state", "=", "waiting").execute(),
  );
  gauge("open_incidents", "The Watchdog's open incidents.", undefined, () =>
    db.selectFrom("incidents").select(count).where("closedAt", "is", null).execute(),
  );
  gauge("model_calls_today", "Model calls since the owner's midnight.", "role", () => today("calls"));
  gauge("spend_today_usd", "Their known cost.", "role", async () =>
    (await today("cost")).map(({ key, value }) => ({ key, value: value / BILLIONTHS })),
  );

  const requests = new Counter({
    name: "farhand_http_requests_total",
    help: "Answers of this replica.",
    labelNames: ["status"],
    registers,
  });
  const seconds = new Histogram({
    name: "farhand_http_request_seconds",
    help: "Their time, waits included.",
    registers,
  });
  let isScraped = false;
  return {
    noteAnswer(status: number, ms: number): void {
      requests.inc({ status });
      seconds.observe(ms / 1000);
    },
    async scrape(): Promise<Response> {
      // The default metrics sample the event loop constantly, so they start only with the first scrape.
      if (!isScraped) collectDefaultMetrics({ register: registry });
      isScraped = true;
      return new Response(await registry.metrics(), { headers: { "content-type": registry.contentType } });
    },
  };
}
