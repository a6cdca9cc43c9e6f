import { firstRequestTokens } from "../support/first-request.ts";

export async function firstRequest() {
  for (const [role, tokens] of Object.entries(await firstRequestTokens())) console.log(`${role}: ${tokens} tokens`);
}
