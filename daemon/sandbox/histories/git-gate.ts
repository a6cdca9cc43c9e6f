/**
 * The `git` that is first on a sandboxed job's PATH. Before a command that could print old files, it names the repository
 * to the keeper, and waits until that history has been searched. `git-log.ts` is the keeper's side.
 */
import { mkdirSync, renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { shellWord } from "../../../common/shell-word.ts";
import { textOf } from "../../policy/small-file.ts";
import { findProgram } from "../../processes/programs.ts";
import { CLONED, LOG_PREFIX, LOG_VARIABLE } from "./git-log.ts";

/** These print nothing of old commits, so they run before a history has been searched. */
const HARMLESS = "fetch|remote|rev-parse|ls-files|ls-remote|update-index|version|help|''";
/** The same, unless an option asks for a patch or an old file. */
const HARMLESS_WITHOUT_PATCH = "status|add|commit|config";
/** These are harmless too, but they run hooks. Their repositories are searched afterwards. */
const LOGGED = "push|commit";
/**
 * A marker file in a git folder. It names the log of the job that created the repository empty, as test suites do by
 * the hundred. Until objects are fetched into it, such a repository holds only what that job could read anyway. So that
 * job's git needn't wait for a search.
 */
const SCRATCH = "objects/info/farhand-scratch";

/**
 * It must run in bash 3.2, which macOS has. With -p, bash reads no functions or options from the job's environment.
 * Its variables have a prefix, because git's hooks and aliases would get their values if the job had exported the same names.
 */
const scriptFor = (bash: string, git: string, folder: string) => `#!${bash} -p
# Farhand keeps the values of hidden files out of what git prints. Outside a job, this only runs git.
fh_git=${shellWord(git)} fh_gate=${shellWord(`${folder}:`)} fh_log=$${LOG_VARIABLE}
# That git may be a wrapper which runs the first other git on the PATH.
PATH=\${PATH//"$fh_gate"/}
# Some tools keep only a few variables for the programs that they start. The newest log is a running job's.
[[ $fh_log ]] || for fh_log in "\${TMPDIR:-/tmp}"/${LOG_PREFIX}*.log; do :; done
[[ -f $fh_log || $${LOG_VARIABLE} ]] || exec "$fh_git" "$@"

ask_keeper() {
  fh_id=$$-$RANDOM fh_answer= fh_asked=\${1//$'\\n'/$'\\1'}
  command -p mkfifo -m 600 "$fh_log-$fh_id" &&
    { echo "ask $fh_id $fh_asked" >>"$fh_log" && read -r -t 120 fh_answer; } <>"$fh_log-$fh_id"
}

# These three start no process. Sets fh_found to the git folder of the checkout or bare repository at $1.
found_at() {
  fh_found=$1/.git
  [[ -e $fh_found ]] || { fh_found=$1; [[ -e $fh_found/HEAD ]]; }
}
found_scratch() {
  set -- "$fh_found"/objects/pack/*
  [[ -f $fh_found/${SCRATCH} ]] && read -r fh_maker 2>/dev/null <"$fh_found/${SCRATCH}" &&
    [[ $fh_maker == "\${fh_log##*/}" && ! -e $1 && ! -e $fh_found/FETCH_HEAD && ! -e $fh_found/objects/info/alternates ]]
}
in_scratch() {
  [[ ! $fh_elsewhere$GIT_DIR$GIT_COMMON_DIR$GIT_OBJECT_DIRECTORY$GIT_ALTERNATE_OBJECT_DIRECTORIES ]] || return
  until found_at "$fh_start"; do
    [[ -d $fh_start/.. && ! $fh_start -ef $fh_start/.. ]] || return
    fh_start+=/..
  done
  found_scratch && [[ ! -e $fh_found/modules ]]
}

fh_at=1 fh_start=$PWD fh_elsewhere=
while [[ \${!fh_at} == -* ]]; do
  case \${!fh_at} in
    -C) fh_word=\${@:fh_at+1:1}; [[ $fh_word == /* ]] && fh_start=$fh_word || fh_start+=/$fh_word ;;
    --git-dir*|--bare) fh_elsewhere=1 ;;
  esac
  case \${!fh_at} in
    -C|-c|--git-dir|--work-tree|--namespace|--config-env|--attr-source) ((fh_at += 2)) ;;
    *) ((fh_at += 1)) ;;
  esac
done
fh_harmless=
case \${!fh_at} in
  ${HARMLESS_WITHOUT_PATCH})
    fh_harmless=1 fh_patch='^-(-verbose|-patch|-interactive|-blob.*|[a-zA-Z]*[vpi][a-zA-Z]*)$'
    for fh_word in "\${@:fh_at}"; do [[ $fh_word =~ $fh_patch ]] && fh_harmless=; done ;;
  ${HARMLESS}|${LOGGED}) fh_harmless=1 ;;
  init)
    GIT_TRACE_SETUP= "$fh_git" "$@" || exit
    for fh_word in "\${!#}" .; do
      [[ $fh_word == /* ]] || fh_word=$fh_start/$fh_word
      found_at "$fh_word" && set -- "$fh_found"/objects/?? || continue
      [[ -e $1 ]] || echo "\${fh_log##*/}" >"$fh_found/${SCRATCH}"
      break
    done 2>/dev/null
    exit 0 ;;
  clone)
    for fh_word in "\${@:fh_at+1}"; do [[ $fh_word == -q || $fh_word == --quiet || $fh_word == --bare ]] || break; done
    [[ $fh_word == /* ]] || fh_word=$fh_start/$fh_word
    [[ $* != *--recurs* ]] && found_at "$fh_word" && found_scratch && GIT_TRACE_BARE=1 exec "$fh_git" "$@"
    # The job may print the new files and remove them at once, so the clone ends only after its search.
    for fh_word in HUP INT QUIT TERM; do
      trap 'kill $! 2>/dev/null; wait; '"trap - $fh_word; kill -$fh_word $$" $fh_word
    done
    GIT_TRACE_BARE=1 "$fh_git" "$@" <&0 &
    wait $! || exit
    trap - HUP INT QUIT TERM
    ask_keeper ${CLONED} 2>/dev/null
    exit 0 ;;
esac
if [[ $fh_harmless ]]; then
  # The keeper tells a harmless command's lines in the log by their lack of a time.
  case \${!fh_at} in ${LOGGED}) GIT_TRACE_BARE=1 exec "$fh_git" "$@" ;; esac
  GIT_TRACE_SETUP= exec "$fh_git" "$@"
fi

unset GIT_TRACE_BARE
fh_options=("\${@:1:fh_at-1}")
quiet_git() { GIT_TRACE_SETUP= "$fh_git" "\${fh_options[@]}" "$@" 2>/dev/null </dev/null; }
await_search() {
  fh_folder=$(quiet_git "$@" rev-parse --absolute-git-dir)
  [[ $fh_folder == /* && -e $fh_folder/HEAD ]] || return
  ask_keeper "$fh_folder"
  [[ $fh_answer ]] || fh_answer="Farhand couldn't be asked to search this history, so git didn't run. The disk may be full."
  [[ $fh_answer == ok ]] || { echo "fatal: $fh_answer" >&2; exit 128; }
}
in_scratch || await_search

# These two can read other repositories, which git's log doesn't name.
case \${!fh_at} in
  archive)
    fh_before=
    for fh_word in "\${@:fh_at}"; do
      if [[ $fh_word == --remote=* || $fh_before == --remote ]]; then
        fh_url=$(quiet_git ls-remote --get-url "\${fh_word#--remote=}")
        await_search -C "\${fh_url#file://}"
      fi
      fh_before=$fh_word
    done ;;
  grep)
    [[ -d $fh_folder/modules ]] &&
      while read -r fh_word; do await_search -C "$fh_word"; done < <(quiet_git submodule --quiet foreach --recursive pwd) ;;
esac
exec "$fh_git" "$@"
`;

/**
 * Writes the gate into `folder`. Returns false if bash or git is missing. The folder must have the same path inside and
 * outside a sandbox, because tools such as CMake record where they found git.
 */
export function installGate(folder: string): boolean {
  const [bash, git] = [findProgram("bash"), findProgram("git")];
  if (!bash || !git) return false;
  const [file, script] = [join(folder, "git"), scriptFor(bash, git, folder)];
  if (textOf(file) === script) return true;
  mkdirSync(folder, { recursive: true });
  writeFileSync(`${file}.${process.pid}`, script, { mode: 0o755 });
  renameSync(`${file}.${process.pid}`, file);
  return true;
}
