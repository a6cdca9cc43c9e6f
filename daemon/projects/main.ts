/**
 * The program that searches for projects. It reads an order as JSON, and prints what it found. It is a separate
 * process, so its memory is freed when the search ends.
 */
import { homedir } from "node:os";
import { text } from "node:stream/consumers";
import { stateFolders } from "../jobs/work-folders.ts";
import { loadProfile } from "../policy/profile.ts";
import { trace } from "../policy/trace.ts";
import { workspaceRoots } from "../policy/workspace-roots.ts";
import { expand } from "../sandbox/view/system-survey.ts";
import { findProjects } from "./search.ts";

export interface Order {
  /** These three are copied from the policy. */
  workspaces: string[];
  hidden: string[];
  profile: string;
  /** FARHAND_HOME. */
  home: string;
}

void text(process.stdin).then((input) => {
  const { workspaces, hidden, profile, home }: Order = JSON.parse(input);
  const { hide, write } = loadProfile(profile, home);
  const closed = [...stateFolders(home), ...expand(hide)];
  const found = findProjects({
    workspaces: workspaceRoots(workspaces, expand(write)).map(({ real }) => real),
    closed: closed.map((path) => trace(path).real),
    userHome: trace(homedir()).real,
    hidden,
  });
  console.log(JSON.stringify(found));
});
