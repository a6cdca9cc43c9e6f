import { setTimeout as sleep } from "node:timers/promises";
import type { Octokit } from "@octokit/rest";
import { messageOf, Problem } from "../../../common/problem.ts";
import { checked, parseJson } from "../../store/checked.ts";
import { type Channel, Refusal } from "../../threads/delivery.ts";
import type { Connector } from "../connector.ts";
import { forGitHub } from "../markup.ts";
import type { GitHubSettings } from "../settings.ts";
import { createClient, rethrow, statusOf } from "./client.ts";
import { EVENTS, markOf, Payload, takeEvent } from "./events.ts";
import { createPoller } from "./polling.ts";
import { issueOf } from "./threads.ts";

/** GitHub never sends a failed delivery again, so even a source with a webhook polls now and then. */
const POLL_SECONDS = { alone: 15, besideHook: 300 };
/** Allows for a clock that is ahead of GitHub's. */
const SKEW_MS = 60 * 60_000;

export function githubConnector(settings: GitHubSettings, token: string): Connector {
  const octokit = createClient(settings.api_url, token);
  const repositories = settings.repositories.map((name) => name.toLowerCase());
  const seconds = settings.poll_seconds ?? POLL_SECONDS[settings.webhook_secret_env ? "besideHook" : "alone"];
  return {
    channel: commentChannel(octokit),

    async check() {
      const { login } = (await octokit.users.getAuthenticated().catch(rethrow)).data;
      for (const name of repositories) {
        await octokit.request(`GET /repos/${name}/issues?per_page=1`).catch(rethrow).catch(naming(name));
        // An empty repository has no commit to ask about.
        await octokit.request(`GET /repos/${name}/commits/HEAD/check-runs?per_page=1`).catch((error) => {
          if (statusOf(error) === 403)
            throw new Problem(`The token can't read the checks of ${name}. Use a classic one.`);
        });
      }
      if (login.toLowerCase() !== settings.login.toLowerCase())
        throw new Problem(
          `The token is ${login}'s, but login is ${settings.login}. Give the agent an account of its own.`,
        );
      return `Signed in as ${login}, who can read ${repositories.join(", ")}.`;
    },

    async hook(port, body, header) {
      const event = header("x-github-event") ?? "";
      if (!EVENTS.includes(event)) return;
      const json = body.startsWith("payload=") ? (new URLSearchParams(body).get("payload") ?? "") : body;
      await takeEvent(port, settings, event, checked(Payload, parseJson(json), "body"));
    },

    async listen(port, signal) {
      const poll = createPoller(octokit, port, settings);
      while (true) {
        let failure: string | undefined;
        for (const name of repositories) {
          // One repository's trouble holds up no other, but a rate limit is on them all.
          await poll(name)
            .catch(rethrow)
            .catch((error) => {
              if (error instanceof Refusal && error.restMs) throw error;
              failure ??= `${name}: ${messageOf(error)}`;
            });
        }
        await port.ready(failure);
        await sleep(1000 * (failure ? Math.min(seconds, POLL_SECONDS.alone) : seconds), undefined, { signal });
      }
    },
  };
}

const naming = (name: string) => (error: unknown) => Promise.reject(new Problem(`${name}: ${messageOf(error)}`));

function commentChannel(octokit: Octokit): Channel {
  function issueFor(thread: string) {
    const issue = issueOf(thread);
    if (!issue) throw new Refusal("It is no issue or pull request.");
    return issue;
  }
  return {
    gapMs: 1000,
    async send({ thread, text, key }) {
      const body = `${forGitHub(text)}\n\n${markOf(key)}`;
      await octokit.issues.createComment({ ...issueFor(thread), body }).catch(rethrow);
    },
    async wasSent({ thread, key, createdAt }) {
      const query = { ...issueFor(thread), since: new Date(createdAt - SKEW_MS).toISOString(), per_page: 100 };
      const comments = await octokit.paginate(octokit.issues.listComments, query).catch(rethrow);
      return comments.some(({ body }) => body?.includes(markOf(key)));
    },
  };
}
