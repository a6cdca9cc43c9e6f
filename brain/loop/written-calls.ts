/**
 * Recognises a tool call that a model wrote as text. Three signs set it apart from talk about code: it names one of the
 * model's own tools, it has that tool's arguments, and it is neither quoted in a sentence nor offered as an example.
 */
import type { ToolSpec } from "../models/model.ts";

/** Calls without tags are searched for only in this many characters at each end of a text. */
const SEARCHED_LENGTH = 20_000;
/** How many characters before a call are searched for its introduction. */
const NEARBY = 300;

/** The tags of several model families, which reach the text when a server fails to parse them. */
const CALL_TAGS =
  /<\/?(?:[\w-]+:)?(?:tool_(?:calls?|use|code|re\w{3,7})|function_(?:calls?|re\w{3,7})|toolcall)>|<(?:[\w-]+:)?invoke name=|<function=|<[|｜]+ ?(?:DSML|tool[▁_ ]call|python_tag|channel|im_start|action_start)|\[TOOL_(?:CALLS|REQUEST)\]|\bto=functions\./i;
/** A weak model also makes up tags and tools. */
const TAGGED_CALL = /<[\w-]{1,30}>[\s[]{0,20}\{\s{0,20}"name":\s{0,5}"[^"]{1,64}",\s{0,20}"arguments"/;
const CODE = /```[\s\S]*?```|`[^`\n]*`/g;
const EXAMPLE = /\b(?:examples?|for instance|e\.g\.|such as|looks? like)(?!\w)|例如|示例|比如/i;
/** These words, or a file's name and a colon, introduce something to read, unless the model says that it will act. */
const SHOWING = /\b(?:format|syntax|schema|signature|you (?:can|could|would))\b|格式|\w\.[a-z]{2,5}[`*]*:$/i;
const INTENTION = /\b(?:I['’]ll|I will|I['’]m going to|let me)\b(?! (?:show|give|explain))/i;
/** What follows the colon in a function's signature. */
const TYPE_ANNOTATION = String.raw`\w+\s*:\s*(?!true|false)[a-z]`;
/** What may precede a call in a code block that holds only that call. */
const CALL_OPENING = /^[\s[]*(?:(?:await |print\(|functions\.|default_api\.|tools\.)\s*)*$/;
const NAME_KEY = "(?:name|tool|tool_name|function|action|recipient_name)";
const ARGUMENTS_KEY = /["']?\b(?:arguments|parameters|params|args|input|action_input)["']?\s*:(?!\s*\[)/;

interface WrittenObject {
  start: number;
  source: string;
  /** Undefined unless it is valid JSON. */
  keys: string[] | undefined;
}

export function hasWrittenCall(text: string, tools: ToolSpec[]): boolean {
  // A tag that is quoted as code is being talked about, unless the text is nothing else.
  const prose = text.replace(CODE, "");
  const unquoted = prose.trim() ? prose : text;
  if (CALL_TAGS.test(unquoted) || TAGGED_CALL.test(unquoted) || /^```tool_(?:call|code)/m.test(text)) return true;
  const searched =
    text.length > 2 * SEARCHED_LENGTH ? `${text.slice(0, SEARCHED_LENGTH)}\n${text.slice(-SEARCHED_LENGTH)}` : text;
  const code = [...searched.matchAll(CODE)];
  const objects = [...objectsIn(searched)];
  return tools.some((tool) => callStarts(searched, objects, tool).some((start) => isMeantToRun(searched, start, code)));
}

/** The start of a text that is still being written, up to where it may turn out to be a call. */
export function beforeAnyCall(text: string, tools: ToolSpec[]): string {
  const names = tools.map(({ name }) => name).join("|");
  const opening = String.raw`${CALL_TAGS.source}|(?:<[^\s>]{0,20}|\[[A-Z_]*|\{\s*)$|\{\s*["']|<(?:${names})\b|\b(?:${names})(?:\(|:?\s*\{)`;
  const start = text.search(new RegExp(opening));
  return start < 0 ? text : text.slice(0, start);
}

/** Where the text has something in the shape of a call to this tool. */
function callStarts(text: string, objects: WrittenObject[], { name, parameters }: ToolSpec): number[] {
  const keys = Object.keys(parameters.properties ?? {});
  const key = String.raw`["']?(?:${keys.join("|") || "[a-z_]+"})["']?\s*[:=]`;
  const qualified = String.raw`(?:(?:functions|default_api|tools)\.)?${name}`;
  const shapes = [
    // delegate({"title": …}), delegate(title=…), delegate {"title": …}
    String.raw`(?<![\w.]|function |def )${qualified}(?:\((?!\s*${TYPE_ANNOTATION})\s*\{?|[\s:*\]]{0,6}\{)\s*${key}`,
    // tasks() or reply("…"), as the last line
    String.raw`(?<=^|\n)${qualified}\((?:\{\}|["'][^\n]*["'])?\);?\s*$`,
    // {"delegate": {"title": …}}
    String.raw`\{\s*"${name}"\s*:\s*\{\s*${key}`,
    // <delegate title=…>, <delegate><title>
    String.raw`<${name}(?:\s+${key}|>\s*(?:\{|<(?:${keys.join("|")})>))`,
    // "Action: delegate" and then "Action Input:", and the same in YAML
    String.raw`(?<=^|\n)[-*\s]{0,4}(?:${NAME_KEY}|tool call)[:*\s]{1,6}${name}\s+[-*]{0,2}(?:action input|arguments|parameters|args)\b`,
    // [Calling tool delegate with …]
    String.raw`\[(?:call(?:ing|ed)?|tool[ _]?call|tool):? (?:tool:? )?${name}\b`,
  ];
  const starts = [...text.matchAll(new RegExp(shapes.join("|"), "gi"))].map(({ index }) => index);

  // {"name": "delegate", "arguments": …}, in any order and at any depth
  const named = new RegExp(String.raw`["']?\b${NAME_KEY}["']?\s*:\s*["']${qualified}["']`);
  const required = Array.isArray(parameters.required) ? parameters.required : [];
  for (const { start, source, keys: given } of objects) {
    // Arguments beside the name count only at the top level. Nested ones are likely part of some configuration.
    const hasOwnKey = given ? given.some((one) => keys.includes(one)) : keys.length > 0 && new RegExp(key).test(source);
    const hasArguments = ARGUMENTS_KEY.test(source) || hasOwnKey || given?.length === 1;
    // A tool's definition has its name and "parameters" too.
    const isNamed = named.test(source) && hasArguments && !/"properties"\s*:/.test(source);
    // Arguments without a tool name. An object with one key could be any JSON, so it counts only if it is the whole
    // text.
    const isBare =
      given?.every((one) => keys.includes(one)) &&
      required.length > 0 &&
      required.every((one) => given.includes(String(one))) &&
      (given.length > 1 || source === text.trim());
    if (isNamed || isBare) starts.push(start);
  }
  return starts;
}

/** The outermost objects that open with a key. The last may lack its end. */
function* objectsIn(text: string): Generator<WrittenObject> {
  const opening = /\{\s*["']?\w+["']?\s*:/g;
  const token = /"(?:[^"\\\n]|\\.)*"|[{}]/g;
  for (let found = opening.exec(text); found; found = opening.exec(text)) {
    let end = text.length;
    let depth = 0;
    token.lastIndex = found.index;
    for (let next = token.exec(text); next; next = token.exec(text)) {
      depth += Number(next[0] === "{") - Number(next[0] === "}");
      if (depth > 0) continue;
      end = token.lastIndex;
      break;
    }
    const source = text.slice(found.index, end);
    yield { start: found.index, source, keys: keysOf(source) };
    opening.lastIndex = end;
  }
}

function keysOf(source: string): string[] | undefined {
  try {
    return Object.keys(JSON.parse(source));
  } catch {
    return undefined;
  }
}

function isMeantToRun(text: string, start: number, code: RegExpExecArray[]): boolean {
  const quote = code.find(({ index, 0: quoted }) => index < start && start < index + quoted.length);
  const before = text.slice(0, quote?.index ?? start).slice(-NEARBY);
  const introduction = before.trimEnd().split("\n").at(-1) ?? "";
  if (EXAMPLE.test(introduction) || (SHOWING.test(introduction) && !INTENTION.test(introduction))) return false;
  if (!quote) return true;
  if (!CALL_OPENING.test(text.slice(quote.index, start).replace(/^```\w*|^`/, ""))) return false;
  const restOfLine = text.slice(quote.index + quote[0].length).split("\n", 1)[0] ?? "";
  return quote[0].startsWith("```") || (/(?:^|[\n:])\s*$/.test(before) && !/\w/.test(restOfLine));
}
