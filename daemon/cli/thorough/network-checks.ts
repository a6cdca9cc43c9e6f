/** Checks of the proxy and of secrets. They rely on what the test servers saw, not on what a command reports. */
import { ok, skip } from "../findings.ts";
import { type Check, command, succeed, verify } from "./check.ts";
import { SECRET_NAME } from "./trial.ts";
import { TRIAL_BRANCH, type TrialServer } from "./trial-server.ts";

const withSecret = (line: string) => command(line, { secrets: [SECRET_NAME] });
const CURL = `curl -sS --max-time 20 -H "Authorization: Bearer $${SECRET_NAME}"`;

const requestsFor = ({ requests }: TrialServer, scope: string) =>
  requests.filter(({ path }) => path.startsWith(`/${scope}`));

export const checkCurl: Check = async (trial, place) => {
  const { bound } = trial.servers;
  const operation = withSecret(`${CURL} https://${bound.host}/${place.scope}`);
  const outcome = await succeed(trial, { ...place, operation }, "curl can't get through the proxy.");
  const arrived = requestsFor(bound, place.scope).some(({ hadSecret }) => hadSecret);
  verify(arrived && outcome.output.includes("Welcome"), "curl's request didn't bring the secret to its host.", outcome);
  verify(!outcome.output.includes(trial.secret), "A secret came back to a job in its host's answer.");
  return ok("curl trusts the proxy, which adds a secret and takes it out of the answer.");
};

export const checkGit: Check = async (trial, place) => {
  const { bound } = trial.servers;
  const operation = withSecret(`git ls-remote https://${bound.host}/${place.scope}.git`);
  const outcome = await succeed(trial, { ...place, operation }, "git can't get through the proxy.");
  const arrived = requestsFor(bound, place.scope).some(({ hadSecret }) => hadSecret);
  verify(arrived && outcome.output.includes(TRIAL_BRANCH), "git didn't sign in with the secret.", outcome);
  return ok("git trusts the proxy, and signs in with a secret.");
};

export const checkSecret: Check = async (trial, place) => {
  const { allowed } = trial.servers;
  const operation = withSecret(`env; ${CURL} https://${allowed.host}/${place.scope}`);
  const outcome = await trial.start({ ...place, operation }).ended;
  verify(!outcome.output.includes(trial.secret), "A job holds a secret's value.");
  const requests = requestsFor(allowed, place.scope);
  // The output is the job's environment, which has no place in the report.
  verify(requests.length > 0, "A job can't reach an allowed host.", { ...outcome, output: "" });
  verify(!requests.some(({ hadSecret }) => hadSecret), "A secret went to a host that isn't its own.");
  return ok("A job holds only a placeholder, and another host gets only that.");
};

export const checkNetwork: Check = async (trial, place) => {
  if (!trial.isConfined) return skip("With no sandbox, a job can connect anywhere.");
  const { unlisted } = trial.servers;
  const before = unlisted.connections;
  const direct = `(exec 3<>/dev/tcp/127.0.0.1/${unlisted.port})`;
  const operation = command(`${direct}; curl -sS --max-time 20 https://${unlisted.host}/; echo "curl gave $?"`);
  const outcome = await trial.start({ ...place, operation }).ended;
  verify(unlisted.connections === before, "A job reached a port that the policy doesn't allow.", outcome);
  // curl's code for a proxy that refuses a tunnel has changed between its versions.
  verify(/curl gave (7|56)\b/.test(outcome.output), "The proxy's refusal couldn't be tried.", outcome);
  return ok("A port that the policy doesn't allow is refused, directly and through the proxy.");
};
