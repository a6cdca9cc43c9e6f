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
objects_here() { echo "\"$(absolute . | sed 's/["\\]/\\&/g')/objects\""; }
record_of() { echo "$kept/$(printf %s "$1" | git hash-object --stdin)"; }

# The repository at a relative path, then its submodules and any others inside it.
repositories() {
  echo "$1"
  {
    git -C "$1" ls-files -z --stage | lines | sed -n '/^160000 /p' | cut -f 2-
    git -C "$1" ls-files -z --others --exclude-standard | lines | sed -n 's|/$||p'
  } | sort -u | while IFS= read -r inner; do
    [ -e "$1/$inner/.git" ] && [ ! -L "$1/$inner" ] && above=$(git -C "$1/$inner" rev-parse --show-prefix) || continue
    [ -n "$above" ] || repositories "$1/$inner"
  done
}

# Enters a repository, where git then writes only to the given index and to the checkpoint's objects.
enter_privately() {
  cd "$1"
  GIT_ALTERNATE_OBJECT_DIRECTORIES=$(objects_here)
  export GIT_INDEX_FILE=$2 GIT_OBJECT_DIRECTORY=$kept/objects GIT_ALTERNATE_OBJECT_DIRECTORIES
}

# Git on the bytes as they are. Its filters and its changing of line ends would alter the owner's files outside an edit.
raw() {
  local private=$tmp/raw-$(git rev-parse --show-object-format)
  if [ ! -d "$private" ]; then
    env -u GIT_OBJECT_DIRECTORY git init -q --template= --object-format="${private##*-}" "$private"
    mkdir "$private/.git/info"
    echo '* -text -eol -filter -ident -working-tree-encoding' >"$private/.git/info/attributes"
  fi
  git --git-dir="$private/.git" --work-tree=. -c core.autocrlf=false -c core.splitIndex=false \
    -c core.filemode="$(git config --bool core.filemode || echo true)" "$@"
}

# Copies this repository's index without what it assumes of the files, so that each of them is really looked at.
bare_index() {
  rm -f "$1"
  git ls-files -z --stage | GIT_INDEX_FILE=$1 raw update-index -z --index-info
}

# Brings the index up to date with the files, and prints their tree. Hidden files are left as they were.
snapshot() {
  raw update-index -q --ignore-missing --unmerged --refresh >/dev/null || true
  { raw ls-files -z --modified; git ls-files -z --others --exclude-standard "$@"; } | while IFS= read -r -d '' path; do
    if readable "$path" || ! exists "$path"; then printf '%s\0' "$path"; fi
  done | raw update-index -z --add --remove --replace --stdin
  raw write-tree
}

show_patch() { sed '/^GIT binary patch$/,/^diff --git /{ /^GIT binary patch$/b
/^diff --git /!d
}' "$1"; }
