import { defineConfig } from "vitest/config";
import { BaseSequencer } from "vitest/node";

const LONG = /npm-package|service\./;

/** A long file that started last would keep the run waiting. */
class LongFirst extends BaseSequencer {
  override async sort(files: Parameters<BaseSequencer["sort"]>[0]) {
    const rank = ({ moduleId }: { moduleId: string }) => (LONG.test(moduleId) ? 0 : moduleId.includes("/e2e/") ? 1 : 2);
    return (await super.sort(files)).sort((one, other) => rank(one) - rank(other));
  }
}

export default defineConfig({
  test: {
    include: ["tests/**/*.test.ts"],
    // Most tests wait on other processes, so more workers than cores still pays.
    maxWorkers: 4,
    sequence: { sequencer: LongFirst },
    // A worker that ends while Vitest is passing on a console line would fail the run.
    disableConsoleIntercept: true,
    testTimeout: 180_000,
    hookTimeout: 120_000,
    expect: { poll: { timeout: 60_000, interval: 100 }, requireAssertions: true },
  },
});
