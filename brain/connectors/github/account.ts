import type { Octokit } from "@octokit/rest";
import { Problem } from "../../../common/problem.ts";
import type { GitHubSettings } from "../settings.ts";
import { createClient, rethrow } from "./client.ts";

/** Who the agent is at GitHub: a user with a token, or an App. */
export interface Account {
  clientFor(repository: string): Octokit;
  /** Tests the credential, and gives the name that comments appear under. */
  signIn(): Promise<string>;
  /** Throws if the account is known to lack a permission in this repository. */
  checkAccess?(repository: string): Promise<void>;
}

export function userAccount(settings: GitHubSettings, token: string): Account {
  const octokit = createClient(settings.api_url, { token: () => token });
  return {
    clientFor: () => octokit,
    async signIn() {
      const { login } = (await octokit.users.getAuthenticated().catch(rethrow)).data;
      if (login.toLowerCase() === settings.login.toLowerCase()) return login;
      throw new Problem(
        `The token is ${login}'s, but login is ${settings.login}. Give the agent an account of its own.`,
      );
    },
  };
}
