/**
 * Separates a mail's own words from those that it quotes or forwards. It relies on layout where it can, so that it
 * works in any language.
 */

const FORWARDED = /^\s*\[?(fwd?|wg|tr|rv|enc|vs|vl|vb|pd|i|doorst|ilt|továbbítás|пересл|转发|轉寄|転送|전달) ?[:：]/iu;
/** Only the start of a line is looked at. */
const MAX_LINE_LENGTH = 300;

const QUOTED = /^>/;
const ADDRESS = /\w@[\w-]+\./;
const ADDRESS_FIELD = /[:：][^:：]*\w@[\w-]+\./;
const TIME = /\d[:.]\d\d/;
const BANNER = /^-{2,} ?[^-\s].{2,60}?-{2,}/;
const KNOWN_BANNER = /^(-+ ?(original|forwarded) message ?-+|_{20,}$|(begin )?forwarded message:)/i;
const FIELD = /^\*?[\p{L} -]{1,20}[\u00a0]?[:：]/u;
const FROM =
  /^\*?(from|von|de|da|van|od|fra|från|feladó|lähettäjä|kimden|от|від|发件人|寄件者|差出人|보낸 사람)\s?[:：]/iu;

/** Such as "On Monday, Bob wrote:". */
const isAttribution = (line: string) =>
  /^On .* wrote:$/.test(line) || (/[:：]$/.test(line) && ADDRESS.test(line) && TIME.test(line));

/** Whether a copy of another mail starts here, without quote marks on its lines. */
function startsCopy(lines: string[], at: number): boolean {
  const [line = "", next = ""] = lines.slice(at, at + 2);
  if (KNOWN_BANNER.test(line) || (FROM.test(line) && FIELD.test(next))) return true;
  return BANNER.test(line) && lines.slice(at, at + 6).some((one) => ADDRESS_FIELD.test(one));
}

interface Mail {
  body: string;
  subject: string;
  /** The address of the parent mail's author, if the agent wrote that mail or has read it. */
  answers: string | undefined;
}

export function splitWords({ body, subject, answers }: Mail): { own: string; others: string } {
  const whole = body.split("\n");
  const lines = whole.map((line) => line.slice(0, MAX_LINE_LENGTH).trim());
  const cutAt = (at: number) => ({ own: whole.slice(0, at).join("\n").trim(), others: whole.slice(at).join("\n") });
  // "VS:" marks a forward in Danish and Norwegian, but an answer in Finnish.
  const isForwarded = FORWARDED.test(subject) && !(answers && /^vs:/i.test(subject));
  if (!answers || isForwarded) {
    const at = lines.findIndex((line, at) => QUOTED.test(line) || isAttribution(line) || startsCopy(lines, at));
    return cutAt(at >= 0 ? at : isForwarded ? 0 : lines.length);
  }

  // A reply keeps its inline quotations. The copy of a mail at its end is dropped if that is the parent mail.
  const copy = lines.findIndex((_, at) => startsCopy(lines, at));
  if (copy >= 0 && !QUOTED.test(lines[copy] ?? "")) {
    const author = lines.slice(copy, copy + 6).find((line) => FROM.test(line) || ADDRESS.test(line));
    // Outlook gives only the name of someone in the same organisation.
    const isParent = author && (author.toLowerCase().includes(answers) || !ADDRESS.test(author));
    return isParent && !/forwarded/i.test(lines[copy] ?? "") ? { ...cutAt(copy), others: "" } : cutAt(copy);
  }
  let end = lines.findLastIndex((line) => line && !QUOTED.test(line)) + 1;
  // Mail programs wrap a long attribution.
  if (isAttribution(lines[end - 1] ?? "")) end -= 1;
  else if (end < lines.length && lines[end - 2] && isAttribution(lines.slice(end - 2, end).join(" "))) end -= 2;
  // Apple Mail quotes its attribution too, though that line is no part of the parent.
  const isQuotedAttribution = (line = "") => QUOTED.test(line) && isAttribution(line) && line.includes(answers);
  const own = whole.slice(0, end).filter((_, at) => !isQuotedAttribution(lines[at]));
  return { own: own.join("\n").trim(), others: "" };
}
