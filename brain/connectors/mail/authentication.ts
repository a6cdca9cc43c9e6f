/**
 * Decides whether the mailbox's provider vouches for a mail's sender. A sender can forge any header, even directly
 * below the provider's. So only the topmost Authentication-Results counts, except at the two providers below.
 */
import type { Header } from "postal-mime";

const RESULTS = "authentication-results";
const FASTMAIL = /(^|\.)messagingengine\.com$/;
const MICROSOFT = "mx.microsoft.com";

interface Results {
  /** Empty if the header starts with a result. */
  server: string;
  /** The words of each result, such as `dmarc=pass` and `header.from=acme.com`. */
  results: string[][];
}

export function isVouchedFor(headers: Header[], sender: string, authenticatedBy: string): boolean {
  if (valuesOf(headers, "from").length !== 1) return false;
  const provider = authenticatedBy.toLowerCase();
  const top = parse(valuesOf(headers, RESULTS)[0] ?? "");
  if (provider === MICROSOFT) return microsoftVouches(headers, top, sender);
  if (FASTMAIL.test(provider)) return FASTMAIL.test(top.server) && passesDmarc(fastmailsResults(headers, top), sender);
  return top.server === provider && passesDmarc(top.results, sender);
}

const valuesOf = (headers: Header[], name: string) =>
  headers.filter(({ key }) => key === name).map(({ value }) => value.trim().toLowerCase());

/**
 * Fastmail writes a run of headers, named after whichever of its servers took the mail. Its own Received header
 * always stands between that run and the sender's headers.
 */
function fastmailsResults(headers: Header[], { server }: Results): string[][] {
  const rest = headers.slice(headers.findIndex(({ key }) => key === RESULTS));
  const end = rest.findIndex(({ key }) => key !== RESULTS);
  const run = rest.slice(0, end < 0 ? undefined : end).map(({ value }) => parse(value));
  return run.flatMap((one) => (one.server === server ? one.results : []));
}

/**
 * Microsoft 365 often omits its server name from the header. It runs no SPF or DMARC check on a colleague's mail, and
 * marks that mail as internal instead. It removes such marks from outside mail.
 */
function microsoftVouches(headers: Header[], { server, results }: Results, sender: string): boolean {
  if (server !== "" && server !== MICROSOFT) return false;
  const marks = (name: string) => valuesOf(headers, `x-ms-exchange-organization-${name}`).join();
  if (!marks("authas").includes("internal")) return passesDmarc(results, sender);
  const isFromOutside = results.some(([result]) => result?.startsWith("spf="));
  // 04 is a signed-in mailbox. Mail from a trusted relay is also internal, whoever wrote it.
  return marks("authas") === "internal" && marks("authmechanism") === "04" && results.length > 0 && !isFromOutside;
}

/** Comments and quoted parts repeat what the sender wrote, so they are dropped. */
function parse(header: string): Results {
  let plain = header
    .toLowerCase()
    .replace(/\\./g, "")
    .replace(/"[^"]*"/g, '""');
  for (let depth = 0; depth < 5; depth++) plain = plain.replace(/\([^()]*\)/g, " ");
  const parts = plain.split(";").flatMap((part) => (part.trim() ? [part.trim().split(/\s+/)] : []));
  const first = parts[0]?.[0] ?? "";
  return first.includes("=") ? { server: "", results: parts } : { server: first, results: parts.slice(1) };
}

function passesDmarc(results: string[][], sender: string): boolean {
  const [verdict, ...others] = results.filter(([result]) => result?.startsWith("dmarc="));
  const domain = sender.split("@").at(-1);
  return others.length === 0 && verdict?.[0] === "dmarc=pass" && verdict.includes(`header.from=${domain}`);
}
