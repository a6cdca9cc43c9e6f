/** How the owner changes each part of a model's setup. Each is a sentence that can end an error. `otherName` is for a fallback. */
export type Advice = Record<"api" | "key" | "url" | "name" | "otherName" | "maxOutput", string>;

export const setAdvice = (place: string, command?: string) =>
  `Set ${place} and start the brain again${command ? `, or run \`${command}\`` : ""}.`;

/** For a model whose settings don't say where they came from. */
const USUAL: Advice = {
  api: setAdvice("FARHAND_MODEL_API"),
  key: setAdvice("FARHAND_MODEL_KEY"),
  url: setAdvice("FARHAND_MODEL_URL and FARHAND_MODEL_API"),
  name: setAdvice("FARHAND_ROUTER_MODEL and FARHAND_WORKER_MODEL"),
  otherName: "Correct the fallback, preset or fork that names it.",
  maxOutput: setAdvice("FARHAND_MODEL_MAX_OUTPUT"),
};

export const adviceOf = ({ advice }: { advice?: Advice }): Advice => advice ?? USUAL;
