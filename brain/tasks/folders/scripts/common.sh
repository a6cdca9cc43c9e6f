# Comes before each of the other scripts. They run in bash 3.2, with GNU's tools or BSD's.
set -euo pipefail
export GIT_OPTIONAL_LOCKS=0 GIT_LITERAL_PATHSPECS=1 LC_ALL=C
own=$FARHAND_FOLDER
kept=$own/.checkpoint
tmp=$(mktemp -d)
# Output is for the brain to parse, so the tools' remarks are shown only after a failure.
exec 2>"$tmp/remarks"
trap 'code=$?; [ $code = 0 ] || tail -n 20 "$tmp/remarks"; rm -rf "$tmp"' EXIT

say() { printf '@%s ' "$1"; printf %s "$2" | base64 | tr -d '\n'; echo; }
fail() { echo "$*" >&2; exit 1; }
exists() { [ -e "$1" ] || [ -L "$1" ]; }
readable() { [ -r "$1" ] || [ -L "$1" ]; }
lines() { tr '\0' '\n'; }
absolute() { (cd "$1" && cd "$(git rev-parse --git-common-dir)" && pwd -P); }
record_of() { echo "$kept/$(printf %s "$1" | git hash-object --stdin)"; }

# The repository at a relative path, then its submodules and any others inside it.
repositories() {
  echo "$1"
  {
    git -C "$1" ls-files -z --stage | lines | sed -n '/^160000 /p' | cut -f 2-
    git -C "$1" ls-files -z --others --exclude-standard | lines | sed -n 's|/$||p'
  } | sort -u | while IFS= read -r inner; do
    if [ -e "$1/$inner/.git" ] && [ ! -L "$1/$inner" ]; then repositories "$1/$inner"; fi
  done
}

# Enters a repository, where git then writes only to the given index and to the checkpoint's objects.
enter_privately() {
  cd "$1"
  local objects
  objects=$(absolute . | sed 's/["\\]/\\&/g')/objects
  export GIT_INDEX_FILE=$2 GIT_OBJECT_DIRECTORY=$kept/objects GIT_ALTERNATE_OBJECT_DIRECTORIES="\"$objects\""
}

# Brings the index up to date with the files, and prints their tree. Hidden files are left as they were.
snapshot() {
  git ls-files -z --modified --deleted --others --exclude-standard "$@" | while IFS= read -r -d '' path; do
    if readable "$path" || ! exists "$path"; then printf '%s\0' "$path"; fi
  done | git -c core.splitIndex=false update-index -z --add --remove --replace --stdin
  git write-tree
}

show_patch() { sed '/^GIT binary patch$/,/^diff --git /{ /^GIT binary patch$/b
/^diff --git /!d
}' "$1"; }
