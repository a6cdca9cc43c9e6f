export const UNCAPPED = { FARHAND_BUDGET_DAY_TOKENS: "10000000000" };

/** The scripted model of both experiments takes 3 s, and 1 s more for every 20,000 tokens of input. */
export const thinkingMs = ({ prompt, transcript }) => 3000 + (prompt.length + transcript.length) / 4 / 20;
