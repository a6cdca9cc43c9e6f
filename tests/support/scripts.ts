/** Pieces of model scripts that many tests share. */
import { calls } from "./test-world.ts";

/** A Router that delegates each message as it stands, and passes each report on. With `follow: false`, plain ones skip it. */
export function plainRouter({ news }, fields = {}) {
  const asked = [...news.matchAll(/\[Message from the owner in thread (\S+)\]\n(.*)/g)];
  const reports = [...news.matchAll(/\[Task \S+ ".*" of thread (\S+) (.*)\]\n(.*)/g)];
  return calls(
    ...asked.flatMap(([, thread, text]) => [
      ["delegate", { title: text, brief: text, thread, follow: true, ...fields }],
      ["reply", { text: "On it.", thread }],
    ]),
    ...reports.map(([, thread, verb, text]) => ["reply", { text: `It ${verb}: ${text}`, thread }]),
  );
}

/** With a plain Router, a Worker that gives these replies in order. A function is asked for its reply. */
export function workerSays(...replies) {
  return (request) => {
    if (request.role === "router") return plainRouter(request);
    const reply = replies[request.turn];
    return typeof reply === "function" ? reply(request) : reply;
  };
}

export const done = (text = "Finished.") => calls(["report", { status: "done", text }]);
export const start = (command, fields = {}) => calls(["start", { command, ...fields }]);

/** A command that runs until the file exists. */
export const untilFile = (name) => `until [ -e ${name} ]; do sleep 0.05; done`;

export const jobIdIn = (text) => /job_\w+/.exec(text)[0];
export const requestsOf = (world, role) => world.model.requests.filter((request) => request.role === role);

/** Holds a scripted reply back until the test opens it. */
export function gate() {
  let open;
  const opened = new Promise((resolve) => (open = resolve));
  return { open, opened };
}

/** The messages, events and reports that are new to the Router. */
export function heardBy({ news }) {
  const heard = news.matchAll(
    /^\[(Message|Event|Task|Candidate (\w+):) .*? thread ([^\s\]]+?)\.?(?: .*)?\]\n((?:(?!\n\n\[)[\s\S])*)/gm,
  );
  return [...heard].map(([, kind, id, thread, text]) => ({
    kind: id ? "Candidate" : kind,
    id,
    thread,
    text: text.replace(/^> /gm, ""),
  }));
}

/** A Router that makes these calls for each thing that it hears, and is otherwise silent. */
export const routerDoes = (act) => (request) => {
  const made = heardBy(request).flatMap((heard) => act(heard) ?? []);
  return made.length > 0 ? calls(...made) : { text: "" };
};
