import type { TimeZoneView } from "../../../common/api/usage-views.ts";
import { findBrainAsOwner } from "../client/connect.ts";

export async function timeZone(name: string | undefined, { json }: { json?: boolean }): Promise<void> {
  const client = findBrainAsOwner();
  const view = await (name === undefined
    ? client.get<TimeZoneView>("/v1/time-zone")
    : client.post<TimeZoneView>("/v1/time-zone", { timeZone: name === "auto" ? null : name }));
  console.log(json ? JSON.stringify(view) : `${view.timeZone}, from ${view.from}.`);
}
