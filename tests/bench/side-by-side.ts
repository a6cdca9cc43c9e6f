import { builds } from "./builds.ts";
import { inWorld } from "./direct.ts";

/** Runs a world of each build at the same time, so that a measure can take turns between them. */
export function inEachBuild(work, [build, ...rest] = builds(), worlds = []) {
  return build ? inWorld({ build }, (world) => inEachBuild(work, rest, [...worlds, world])) : work(worlds);
}
