/** Decides as Seatbelt is documented to, so that tests can ask what a profile allows. It is no proof that macOS agrees. */

function parse(text) {
  const stack = [[]];
  for (const [token] of text.matchAll(/#"[^"]*"|"(?:[^"\\]|\\.)*"|[()]|[^\s()]+/g)) {
    if (token === "(") stack.push([]);
    else if (token === ")") stack.at(-2).push(stack.pop());
    else stack.at(-1).push(token[0] === "#" ? new RegExp(token.slice(2, -1)) : token.replace(/^"|"$/g, ""));
  }
  if (stack.length !== 1) throw new Error("The profile's brackets don't match.");
  return stack[0];
}

function evaluated(value) {
  if (!Array.isArray(value)) return value;
  const text = value.slice(1).map(evaluated).join("");
  return value[0] === "regex-quote" ? text.replace(/[^\w/]/g, "\\$&") : text;
}

function matches([kind, ...values], subject) {
  if (kind === "require-all") return values.every((filter) => matches(filter, subject));
  if (kind === "require-any") return values.some((filter) => matches(filter, subject));
  if (kind === "require-not") return !matches(values[0], subject);
  if (kind === "regex") return new RegExp(evaluated(values[0])).test(subject);
  if (kind === "subpath") return `${subject}/`.startsWith(`${values[0]}/`);
  if (kind.endsWith("-prefix")) return !kind.startsWith("xpc") && subject.startsWith(values[0]);
  if (kind === "remote" || kind === "local") return [subject, subject.replace(/\d+$/, "*")].includes(values[1]);
  return values.includes(subject);
}

/** Gives a function that answers "allow", or the error that an operation on a path, port or name would get. */
export function deciderFor(profile) {
  const rules = parse(profile).filter(([verb]) => verb !== "version");
  return (operation, subject) => {
    const families = [operation, `${operation.split("-").slice(0, 2).join("-")}*`, "default"];
    for (const name of families) {
      const rule = rules.findLast((parts) => {
        const filters = parts.filter((part) => Array.isArray(part) && part[0] !== "with");
        return parts.includes(name) && (filters.length === 0 || filters.some((filter) => matches(filter, subject)));
      });
      if (rule) return rule[0] === "allow" ? "allow" : (rule.find((part) => part[0] === "with")?.[2] ?? "EPERM");
    }
    throw new Error("The profile has no default.");
  };
}
