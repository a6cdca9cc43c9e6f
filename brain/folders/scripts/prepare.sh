# Given: place (own, in_place or scratch), owners (empty for an outsider's task), branch, and earlier (keep, stack or drop).
MAX_UNCOMMITTED_KB=1048576
MAX_DEPENDENCIES_KB=2097152

kilobytes() { (cd "$1" && xargs -0 sh -c '[ $# = 0 ] || du -sk -- "$@" || true' sh | awk '{ sum += $1 } END { print sum + 0 }'); }

# Also the files that git calls unchanged, but would check out otherwise. A clone leaves those of Git LFS as pointers.
list_unlike_index() (
  cd "$1"
  bare_index "$tmp/bare"
  GIT_INDEX_FILE=$tmp/bare GIT_ALTERNATE_OBJECT_DIRECTORIES=$(objects_here) raw ls-files -z --modified |
    git check-attr -z --stdin filter | while IFS= read -r -d '' path && read -r -d '' _ && read -r -d '' filter; do
    if [ "$2:$filter" != clone:lfs ] && { [ -f "$path" ] || [ -L "$path" ]; }; then printf '%s\0' "$path"; fi
  done
)

# Sorts the owner's uncommitted changes into the paths that differ from HEAD, and those of them that are there to copy.
list_uncommitted() {
  : >"$tmp/changed" >"$tmp/present"
  git -C "$1" status -z --porcelain --untracked-files=all --no-renames --ignore-submodules=all >"$tmp/status"
  while IFS= read -r -d '' entry; do
    path=${entry:3}
    case $entry in
      */) ;;
      ?D* | "D "*) [ "${entry:0:1}" = U ] && printf './%s\0' "$path" >>"$tmp/present"; printf '%s\0' "$path" >>"$tmp/changed" ;;
      *) if readable "$1/$path"; then printf '%s\0' "$path" >>"$tmp/changed"; printf './%s\0' "$path" >>"$tmp/present"; fi ;;
    esac
  done <"$tmp/status"
  list_unlike_index "$1" "$2" | while IFS= read -r -d '' path; do
    if readable "$1/$path"; then printf '%s\0' "$path" >>"$tmp/changed"; printf './%s\0' "$path" >>"$tmp/present"; fi
  done
  sort -zu -o "$tmp/present" "$tmp/present"
  [ "$(kilobytes "$1" <"$tmp/present")" -le $MAX_UNCOMMITTED_KB ] ||
    fail "$1 has over 1 GiB of uncommitted files. Have git ignore the big ones."
}

# Tracked files that are hidden by the machine's policy, or outside a sparse checkout.
list_withheld() {
  {
    git -C "$1" ls-files -z -t | lines | sed -n 's/^S //p'
    if hidden=$(git -C "$1" config --system --path core.excludesFile); then git -C "$1" ls-files -z -c -i -X "$hidden" | lines; fi
  } | while IFS= read -r path; do readable "$1/$path" || printf '%s\0' "$path"; done >"$tmp/withheld"
}

copy_settings() {
  git -C "$1" config -z --local --get-regexp '^(remote|url|submodule|lfs)\.|^core\.(autocrlf|eol|filemode|symlinks)$' >"$tmp/settings" || true
  git -C "$1" config -z --get-regexp '^user\.(name|email)$' >>"$tmp/settings" || true
  while IFS= read -r -d '' entry; do
    key=${entry%%$'\n'*} value=true
    [ "$key" = "$entry" ] || value=${entry#*$'\n'}
    case $key:$value in remote.*url:./* | remote.*url:../*) value=$1/$value ;; esac
    git config --add "$key" "$value"
  done <"$tmp/settings"
}

# A copy, because a link would let the task change the owner's, and would lead to the owner's own packages.
copy_dependencies() {
  git -C "$1" ls-files -z --others --ignored --exclude-standard --directory | lines |
    sed -n -E 's#^((.*/)?node_modules)/$#./\1#p' | tr '\n' '\0' >"$tmp/dependencies"
  [ "$(kilobytes "$1" <"$tmp/dependencies")" -le $MAX_DEPENDENCIES_KB ] || return 0
  while IFS= read -r -d '' path; do
    [ -d "$(dirname "$path")" ] && ! exists "$path" || continue
    if [ "$(uname)" = Darwin ]; then sharing=-c; else sharing=--reflink=auto; fi
    if cp -RPp $sharing "$1/$path" "$path"; then say dependencies "$path"; else rm -rf "$path"; fi
  done <"$tmp/dependencies"
}

# Makes $2 a clone of $1 at the commit $3, which is empty if there is none yet.
clone() (
  original=$(absolute "$1")
  mkdir -p "$2" && cd "$2"
  git init -q --template= --object-format="$(git -C "$1" rev-parse --show-object-format)"
  mkdir -p .git/info .git/hooks
  echo "$original/objects" >.git/objects/info/alternates
  for file in shallow info/exclude info/attributes; do [ ! -f "$original/$file" ] || cp "$original/$file" ".git/$file"; done
  copy_settings "$1"
  git -C "$1" for-each-ref --format='create %(refname) %(objectname)' refs/heads refs/remotes refs/tags |
    sed "\\#^create refs/heads/$branch #d" | git update-ref --stdin
  if default=$(git -C "$1" symbolic-ref -q refs/remotes/origin/HEAD); then git symbolic-ref refs/remotes/origin/HEAD "$default"; fi
  git symbolic-ref HEAD "refs/heads/$branch"
  [ -z "$3" ] || { git update-ref HEAD "$3"; git read-tree HEAD; }
  git pack-refs --all
  git for-each-ref --format='^%(objectname)' >"$(record_of "$4").known"

  list_withheld "$1"
  : >"$tmp/changed"
  [ -z "$owners" ] || list_uncommitted "$1" clone
  cat "$tmp/withheld" "$tmp/changed" | git update-index -z --force-remove --stdin
  git checkout-index --all --index
  if [ -s "$tmp/changed" ]; then
    [ ! -s "$tmp/status" ] || say uncommitted yes
    [ ! -s "$tmp/present" ] || (cd "$1" && tar -cf - --no-recursion --null -T "$tmp/present") | tar -xpf - --no-same-owner
  fi
  git reset -q
  while IFS= read -r -d '' path; do git update-index --skip-worktree -- "$path" || true; done <"$tmp/withheld"
  [ -z "$owners" ] || copy_dependencies "$1"
)

clone_all() {
  (cd "$top" && repositories .) >"$tmp/repositories"
  while IFS= read -r inner; do
    commit=$(git -C "$top/$inner" rev-parse -q --verify HEAD) || commit=
    # An outsider's task gets only what is committed, submodules included.
    if [ -z "$owners" ] && [ "$inner" != . ]; then
      [ -d "$work/$inner" ] && commit=$(git -C "$work/$inner" ls-files --stage | cut -d ' ' -f 2) && [ -n "$commit" ] || continue
    fi
    clone "$top/$inner" "$work/$inner" "$commit" "$inner"
  done <"$tmp/repositories"
}

checkpoint() (
  record=$(record_of "$1")
  (cd "$1" && bare_index "$record.index")
  git -C "$1" rev-parse -q --verify HEAD >"$record.head" || git -C "$1" hash-object -t tree /dev/null >"$record.head"
  # What is ignored now stays out of the changes, even if the task stops ignoring it.
  git -C "$1" status -z --porcelain --no-renames --untracked-files=all --ignored=matching --ignore-submodules=all | lines |
    sed -n 's/[][*?\\ ]/\\&/g; s|^!!\\ |/|p' >"$record.ignored"
  enter_privately "$1" "$record.index"
  snapshot >"$record.tree"
)

checkpoint_all() (
  cd "$work"
  [ "$kind" = clone ] || list_uncommitted "$work" in_place
  repositories . >"$tmp/repositories"
  while IFS= read -r inner; do checkpoint "$inner"; done <"$tmp/repositories"
  rm -f "$kept/earlier.patch"
  if [ "$earlier" = stack ] && [ -f "$kept/changes.patch" ]; then cp "$kept/changes.patch" "$kept/earlier.patch"; fi
  touch "$kept/ready"
)

show() { say "$1" "$2"; printf '@text '; head -c "$3" "$2" | base64 | tr -d '\n'; echo; }

# One file of rules from each folder between $1 and $2, and the skills of both.
show_rules() {
  local folder=$2 file count=0
  while :; do
    file=$folder/AGENTS.md
    # It may be missing, or no more than a pointer to the other.
    if [ -f "$folder/CLAUDE.md" ] && { [ ! -f "$file" ] || { [ "$(wc -c <"$file")" -lt 300 ] && grep -q CLAUDE.md "$file"; }; }; then
      file=$folder/CLAUDE.md
    fi
    if [ -f "$file" ] && [ -r "$file" ] && ((++count <= 3)); then show rules "$file" $((count == 1 ? 12000 : 6000)); fi
    [ "${#folder}" -gt "${#1}" ] || break
    folder=$(dirname "$folder")
  done
  count=0
  for file in "$1"/.{agents,claude}/skills/*/SKILL.md; do
    if [ -f "$file" ] && [ -r "$file" ] && ((++count <= 30)); then show skill "$file" 450; fi
  done
}

here=$(pwd -P)
if ! top=$(git rev-parse --show-toplevel); then
  [ ! -e .git ] || fail "Git can't read the repository in $here."
  top=
elif [ "$top" != "$here" ] && GIT_LITERAL_PATHSPECS=0 git check-ignore -q .; then
  top=
fi

if [ ! -w "$own" ]; then
  [ -n "$owners" ] || fail "The machine's profile is read-only, so an outsider's task can't have a folder of its own."
  kind=plain path=$here
  show_rules "${top:-$here}" "$here"
elif [ "$place" = scratch ] || [ -z "$top$owners" ]; then
  kind=scratch path=$own/scratch top=
  mkdir -p "$path"
elif [ -z "$top" ]; then
  kind=plain path=$here
  show_rules "$here" "$here"
  { find . -maxdepth 3 -name node_modules -prune -o -name .git -prune -print || true; } | sort | sed -n '1,20s|^\./\(.*\)/\.git$|\1|p' |
    while IFS= read -r inner; do say repository "$inner"; done
else
  if [ "$place" = in_place ]; then kind=in_place work=$top; else kind=clone work=$own/$(basename "$top"); fi
  path=$work${here#"$top"}
  mkdir -p "$kept/objects"
  if [ $kind = clone ] && [ ! -e "$kept/ready" ]; then clone_all; mkdir -p "$path"; fi
  [ -e "$kept/ready" ] && [ "$earlier" = keep ] || checkpoint_all
  # The owner's own may be ignored by git, and so not be in a clone.
  if [ -n "$owners" ]; then show_rules "$top" "$here"; else show_rules "$work" "$path"; fi
fi
say kind $kind
say path "$path"
say origin "${top:-$here}"
say top "${work:-$path}"
say end yes
