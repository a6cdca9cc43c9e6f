import { defineConfig } from "vitest/config";

export default defineConfig({
  test: {
    include: ["tests/**/*.test.ts"],
    // Most tests wait on other processes, so more workers than cores still pays.
    maxWorkers: 4,
    silent: "passed-only",
    testTimeout: 90_000,
    hookTimeout: 60_000,
    expect: { poll: { timeout: 30_000, interval: 50 }, requireAssertions: true },
  },
});
