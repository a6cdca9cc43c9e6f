/**
 * The `git` that is first on a sandboxed job's PATH. Before a command that could print old files, it names the repository
 * to the keeper, and waits until that history has been searched. `git-log.ts` is the keeper's side.
 */
import { mkdirSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { shellWord } from "../../../common/shell-word.ts";
import { textOf } from "../../policy/small-file.ts";
import { findProgram } from "../../processes/programs.ts";
import { LOG_PREFIX, LOG_VARIABLE } from "./git-log.ts";

/** These print nothing of old commits, so they run before a history has been searched. */
const HARMLESS = "init|fetch|config|remote|rev-parse|ls-files|ls-remote|update-index|version|help|''";
/** The same, unless an option asks for a patch. */
const HARMLESS_WITHOUT_PATCH = "status|add|commit";
/** These are harmless too, but they run hooks or write out files. Their repositories are searched afterwards. */
const LOGGED = "clone|push|commit";

/** It must run in bash 3.2, which macOS has. With -p, bash reads nothing from the job's environment. */
const scriptFor = (bash: string, git: string) => `#!${bash} -p
# Farhand keeps the values of hidden files out of what git prints. Outside a job, this only runs git.
git=${shellWord(git)} log=$${LOG_VARIABLE}
# Some tools keep only a few variables for the programs that they start. The newest log is a running job's.
[[ $log ]] || for log in "\${TMPDIR:-/tmp}"/${LOG_PREFIX}*.log; do :; done
[[ -f $log || $${LOG_VARIABLE} ]] || exec "$git" "$@"

at=1
while [[ \${!at} == -* ]]; do
  case \${!at} in
    -C|-c|--git-dir|--work-tree|--namespace|--config-env|--attr-source) ((at += 2)) ;;
    *) ((at += 1)) ;;
  esac
done
harmless=
case \${!at} in
  ${HARMLESS_WITHOUT_PATCH})
    harmless=1 patch='^-(-verbose|-patch|-interactive|[a-zA-Z]*[vpi][a-zA-Z]*)$'
    for word in "\${@:at}"; do [[ $word =~ $patch ]] && harmless=; done ;;
  ${HARMLESS}|${LOGGED}) harmless=1 ;;
esac
if [[ $harmless ]]; then
  # The keeper tells a harmless command's lines in the log by their lack of a time.
  case \${!at} in ${LOGGED}) GIT_TRACE_BARE=1 exec "$git" "$@" ;; esac
  GIT_TRACE_SETUP= exec "$git" "$@"
fi

unset GIT_TRACE_BARE
folder=$(GIT_TRACE_SETUP= "$git" "\${@:1:at-1}" rev-parse --absolute-git-dir 2>/dev/null </dev/null)
if [[ $folder == /* && -e $folder/HEAD ]]; then
  id=$$-$RANDOM answer=
  command -p mkfifo "$log-$id" && { echo "ask $id $folder" >>"$log" && read -r -t 120 answer; } <>"$log-$id"
  [[ $answer ]] || answer="Farhand couldn't be asked to search this history, so git didn't run. The disk may be full."
  [[ $answer == ok ]] || { echo "fatal: $answer" >&2; exit 128; }
fi
exec "$git" "$@"
`;

/**
 * Writes the gate into `folder`, and says whether there is one. The folder must have the same path in a sandbox and
 * outside it, because tools such as CMake record where they found git.
 */
export function installGate(folder: string): boolean {
  const [bash, git] = [findProgram("bash"), findProgram("git")];
  if (!bash || !git) return false;
  const [file, script] = [join(folder, "git"), scriptFor(bash, git)];
  if (textOf(file) === script) return true;
  mkdirSync(folder, { recursive: true });
  writeFileSync(`${file}.${process.pid}`, script, { mode: 0o755 });
  renameSync(`${file}.${process.pid}`, file);
  return true;
}
