import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { basename, dirname } from "node:path";
import { Worker } from "node:worker_threads";
import { codeOf } from "../../../common/problem.ts";
import type { StatePaths } from "../../jobs/state-folder.ts";
import { inFolder } from "../../policy/in-folder.ts";
import type { JobReach } from "../../policy/own-folder.ts";
import { bundlePath } from "../../processes/own-program.ts";
import type { Survey, SurveyRequest } from "./survey.ts";
import type { Question } from "./survey-thread.ts";
import type { Guard, View } from "./view.ts";

/** Computes the keeper's views on worker threads, so that no search blocks its proxy or its running jobs. */
export class Surveyor {
  readonly #ofWorkspaces: SurveyThread;
  /** A clone's job never waits behind the search of a whole workspace. */
  readonly #ofClones: SurveyThread;

  constructor(paths: StatePaths) {
    this.#ofWorkspaces = new SurveyThread(paths);
    this.#ofClones = new SurveyThread(paths);
  }

  /** Starts the thread early, so that its startup overlaps with the rest of a keeper's first job. */
  expect(reach: JobReach): void {
    this.#threadFor(reach).start();
  }

  async survey({ policy: { workspaces, hidden }, ...rest }: SurveyRequest): Promise<View> {
    const request = { policy: { workspaces, hidden }, ...rest };
    const thread = this.#threadFor(request.reach);
    const view = await thread.ask("viewFor", request);
    // A file job is checked against the guards directly, and needs no mount.
    const missing = "start" in request.subject ? view.guards.filter(({ standIn }) => standIn) : [];
    return missing.filter(makeStandIn).length > 0 ? thread.ask("viewFor", request) : view;
  }

  autorunStamps({ policy: { workspaces, hidden }, ...rest }: SurveyRequest): Promise<Map<string, string>> {
    return this.#ofWorkspaces.ask("autorunFor", { policy: { workspaces, hidden }, ...rest });
  }

  #threadFor({ workspaces }: JobReach): SurveyThread {
    return workspaces === "none" ? this.#ofClones : this.#ofWorkspaces;
  }
}

/** Runs on the main thread, because `inFolder` changes the working directory, which other threads can't do. */
function makeStandIn({ path, standIn }: Guard): boolean {
  try {
    const name = basename(path);
    if (standIn === "file") inFolder(dirname(path), () => writeFileSync(name, "", { flag: "wx" }));
    else inFolder(dirname(path), () => mkdirSync(name, { mode: 0o700, recursive: true }), { create: true });
    return true;
  } catch (error) {
    // EEXIST means that another job has just made it. After any other error, the path stays guarded.
    return codeOf(error) === "EEXIST";
  }
}

type Answer<Asked extends Question> = Promise<ReturnType<Survey[Asked]>>;

/** Takes one request at a time. Each job has at most one waiting, so the policy's `max_jobs` limits the queue. */
class SurveyThread {
  readonly #paths: StatePaths;
  readonly #waiting = new Map<string, Answer<Question>>();
  #last: Promise<unknown> = Promise.resolve();
  #worker: Worker | undefined;

  constructor(paths: StatePaths) {
    this.#paths = paths;
  }

  /** Equal requests share an answer, but only if its search starts after all of them were made. */
  ask<Asked extends Question>(question: Asked, request: SurveyRequest): Answer<Asked> {
    const key = JSON.stringify([question, request]);
    const shared = this.#waiting.get(key);
    if (shared) return shared as Answer<Asked>;
    const send = () => {
      this.#waiting.delete(key);
      return this.#send(question, request);
    };
    const answer = this.#last.then(send, send);
    this.#waiting.set(key, answer);
    this.#last = answer;
    return answer;
  }

  start(): Worker {
    const { home, folder } = this.#paths;
    this.#worker ??= new Worker(bundlePath("survey-thread"), { workerData: { home, folder } }).on("error", () => {
      this.#worker = undefined;
    });
    return this.#worker;
  }

  async #send<Asked extends Question>(question: Asked, request: SurveyRequest): Answer<Asked> {
    const worker = this.start();
    worker.postMessage([question, request]);
    const [answer] = await once(worker, "message");
    return answer;
  }
}
