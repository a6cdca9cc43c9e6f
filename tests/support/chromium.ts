import { join } from "node:path";
import { DatabaseSync } from "@photostructure/sqlite";
import { chromium } from "playwright-core";
import { locate } from "../../scripts/system-packages.js";

/** It can resolve no name outside localhost, and so reaches only our own loopback servers. */
export const launchChromium = () =>
  chromium.launch({
    executablePath: locate("chromium"),
    args: [
      "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost, EXCLUDE *.localhost",
      "--no-proxy-server",
      "--disable-gpu",
      "--disable-quic",
    ],
  });

/** Gives a new brain's Router 10,000 events: "Line 1." and so on. */
export function fillRoutersLog(world) {
  const db = new DatabaseSync(join(world.server.home, "brain", "brain.db"), { timeout: 5000 });
  db.exec(`with recursive n(seq) as (select 1 union all select seq + 1 from n where seq < 10000)
    insert into events select 'router', seq, 0, 'input', json_object('kind', 'input', 'source', 'notice', 'text', 'Line ' || seq || '.') from n;
    update sessions set last_seq = 10000`);
  db.close();
}
