import { expect, onTestFailed, onTestFinished } from "vitest";
import { makeWorld } from "./world.ts";

/** A world with its brain running, for one test. The test also fails if the model was ever sent an invalid history. */
export async function startWorld(options = {}) {
  const world = await makeWorld(options);
  onTestFailed(() => console.error(`The brain's log:\n${world.brain?.stderr}`));
  onTestFinished(async () => {
    await world.close();
    expect(world.model?.rejected ?? []).toEqual([]);
  });
  await world.startBrain();
  return world;
}

/** A scripted reply that calls tools, given as `[name, args]`. */
export const calls = (...pairs) => ({ calls: pairs.map(([name, args]) => ({ name, args })) });
