/** Which of the owner's branches and tags a clone gets. */
import { lines } from "./git.ts";
import { currentBranch, type Repository } from "./repository.ts";

export interface Ref {
  name: string;
  object: string;
  /** Empty unless it is a symbolic ref. */
  target: string;
}

const FORMAT = "--format=%(refname) %(objectname) %(symref) %(objecttype)%(*objecttype) %(*objectname)";

async function listRefs({ git }: Repository) {
  const listed = await lines(git(["for-each-ref", FORMAT, "refs/heads", "refs/remotes", "refs/tags"]));
  return listed.map((entry) => {
    const [name = "", object = "", target = "", types = "", tagged = ""] = entry.split(" ");
    return { name, object, target, commit: /^(tag)?commit$/.test(types) ? tagged || object : "" };
  });
}

export const allRefs = (repository: Repository): Promise<Ref[]> => listRefs(repository);

/**
 * The refs for a committed-only clone: those within the history of `start` or of the remote branches. A branch's name
 * may be private too, so a branch is included only if it is the current one or a remote has it.
 */
export async function sharedRefs(repository: Repository, start: string): Promise<Ref[]> {
  const { git } = repository;
  const [refs, current, unshared] = await Promise.all([
    listRefs(repository),
    currentBranch(git),
    lines(git(["rev-list", "--branches", "--tags", "--not", "--remotes", ...(start ? [start] : []), "--"])),
  ]);
  const isUnshared = new Set(unshared);
  const known = new Set([current, ...refs.map(({ name }) => /^refs\/remotes\/[^/]+\/(.*)/.exec(name)?.[1])]);
  const hasSharedName = (name: string) =>
    !name.startsWith("refs/heads/") || known.has(name) || known.has(name.slice("refs/heads/".length));
  return refs.filter(({ name, commit }) => commit && !isUnshared.has(commit) && hasSharedName(name));
}
