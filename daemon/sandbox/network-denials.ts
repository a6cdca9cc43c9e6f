/**
 * A program that doesn't use the proxy gets only a bare error from the sandbox's network. This finds such an error in a
 * job's output, and gives its cause and the remedy.
 */
import { listeningPorts } from "../net/listening-ports.ts";

const MAX_PORTS_EXPLAINED = 3;
const MAX_TEXT_SEARCHED = 16 * 1024;

/** Seatbelt has one error for everything that it refuses. */
const OR_SEATBELT = process.platform === "darwin" ? "|connect\\b.{0,40}(operation not permitted|EPERM)" : "";
const REFUSED = new RegExp(
  `connection ?refused|ECONNREFUSED|ConnectException|(failed to|could not|couldn't|can't) connect to${OR_SEATBELT}`,
  "i",
);
const NO_ROUTE =
  /network is unreachable|ENETUNREACH|failure in name resolution|EAI_AGAIN|UnknownHostException|UnresolvedAddressException|could not (resolve host|translate host name)|\blookup \S+ on \S+:53\b/i;
const IN_USE = /address already in use|EADDRINUSE|port \d+ is (already )?in use/i;
/** As in `localhost:80`, `"127.0.0.1", port 80` and `-h localhost -p 80`. */
const LOOPBACK_PORT = /(localhost|127\.0\.0\.1|0\.0\.0\.0|::1)\b\D{1,16}(\d{2,5})\b(?!\.\d)/g;

interface Run {
  line: string;
  failed: boolean;
  /** Undefined if the job's profile gives it no network. */
  proxyPort: number | undefined;
  /** The loopback ports that the policy lists by number. */
  listed: { port: number }[];
  /** The ports of the scope's loopback that lead to the machine's. */
  relayed: number[];
}

export function networkDenialsIn(output: string, run: Run): string[] {
  // The proxy explains its own refusals.
  const lines = output.split(/[\r\n]+/).filter((line) => !line.includes("Farhand's proxy"));
  // A relay is no remedy for ssh, whose failures have an explanation of their own.
  const hasNoRoute = run.failed && lines.some((line) => NO_ROUTE.test(line) && !line.startsWith("ssh: "));
  const closed = closedPorts(
    lines.filter((line) => !NO_ROUTE.test(line)),
    output.trim() === "",
    run,
  );
  if (run.proxyPort === undefined) {
    const remedy = 'The machine\'s owner can give it one with `network = "proxy"` in that profile.';
    return hasNoRoute || closed.length > 0
      ? [`Denied by the sandbox: the job's profile has no network. ${remedy}`]
      : [];
  }
  return [...(hasNoRoute ? [noRoute(run.proxyPort)] : []), ...closed, ...takenPorts(lines, run)];
}

function noRoute(proxyPort: number): string {
  const login = process.platform === "linux" ? "" : ",proxyauth=job:$JOB_PROXY_KEY";
  return (
    "Denied by the sandbox: there is no network but the proxy in HTTPS_PROXY, and this program seems not to use it. " +
    "Give it that proxy, or point it at a relay that runs in the background: " +
    `\`socat TCP-LISTEN:15000,bind=127.0.0.1,fork PROXY:127.0.0.1:HOST:PORT,proxyport=${proxyPort}${login}\`. ` +
    "The machine's owner can allow the host with `farhand-daemon allow HOST:PORT`."
  );
}

/**
 * Explains refused connections to the machine's loopback services. If the machine has no listener on the port either,
 * the task's own server just isn't up.
 */
function closedPorts(lines: string[], isSilent: boolean, { line, failed, listed }: Run): string[] {
  const errors = lines.filter((text) => REFUSED.test(text));
  // `curl -s` and `nc -z` fail without printing anything.
  if (errors.length === 0 && !(failed && isSilent)) return [];
  const named = [errors.join("\n"), `${line}\n${lines.join("\n")}`].map(portsIn).find(({ size }) => size > 0);
  if (!named) {
    const advice =
      "A connection was refused. If it was meant for a service on the machine: the sandbox has a loopback of its own, " +
      "and the machine's owner can let it reach that service with `farhand-daemon allow localhost:PORT`.";
    return failed && errors.length > 0 ? [advice] : [];
  }
  const onMachine = listeningPorts();
  return [...named]
    .filter(([port]) => onMachine.includes(port) && !listed.some((target) => target.port === port))
    .slice(0, MAX_PORTS_EXPLAINED)
    .map(
      ([port, host]) =>
        `Port ${port} has a service on the machine, which the sandbox keeps jobs from. If the command was meant for ` +
        `that one, the machine's owner can allow it with \`farhand-daemon allow ${host}:${port}\`.`,
    );
}

/** Maps each loopback port in `text` to the host that it was first named with. */
function portsIn(text: string): Map<number, string> {
  const found = [...text.slice(0, MAX_TEXT_SEARCHED).matchAll(LOOPBACK_PORT)].reverse();
  return new Map(found.map(([, host, port]) => [Number(port), host === "127.0.0.1" ? host : "localhost"]));
}

function takenPorts(lines: string[], { line, failed, relayed }: Run): string[] {
  const errors = lines.filter((text) => IN_USE.test(text));
  if (relayed.length === 0 || errors.length === 0) return [];
  const isNamed = (port: number) => new RegExp(`\\b${port}\\b`).test([line, ...errors].join("\n"));
  const namesNoPort = failed && !errors.some((text) => /\d{4}/.test(text));
  const ports = relayed.some(isNamed) || !namesNoPort ? relayed.filter(isNamed) : relayed;
  if (ports.length === 0) return [];
  return [
    `In the sandbox, port ${ports.join(" and port ")} leads to a service on the machine, because the policy lists it. ` +
      "To run a server of your own there, start the command again with that port in `ports`.",
  ];
}
