import { existsSync, utimesSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { expect, test } from "vitest";
import { OutsiderCaches } from "../../../daemon/sandbox/outsider-caches.ts";
import { useScopeFolder } from "../../../daemon/sandbox/scope-folders.ts";
import { scratchFolder } from "./scratch.ts";

test.skipIf(process.platform === "win32")(
  "outsiders' idle caches are emptied, oldest first, until they fit",
  async () => {
    const scopes = scratchFolder();
    const fill = (caches, scope, time) => {
      const tmp = useScopeFolder(scopes, scope);
      const cache = caches.use(tmp);
      writeFileSync(join(cache.source, "download"), Buffer.alloc(100_000, 1));
      utimesSync(dirname(tmp), time, time);
      return cache;
    };
    const caches = new OutsiderCaches(scopes, 150_000);
    const old = fill(new OutsiderCaches(scopes), "old", 2);
    const [running, newest] = [fill(caches, "running", 1), fill(caches, "newest", 3)];
    await newest.release();
    expect([running, old, newest].map(({ source }) => existsSync(join(source, "download")))).toEqual([
      true,
      false,
      true,
    ]);
  },
);
