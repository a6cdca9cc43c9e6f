# Given: kind, and what to do: "show" the changes so far, or "seal" them into the patch that apply and undo use.
if [ "$kind" = scratch ]; then
  find . ! -type d | sort >"$tmp/files"
  if [ "$what" = show ]; then cat "$tmp/files"; else say files "$(wc -l <"$tmp/files")"; say end yes; fi
  exit
fi

compare() (
  record=$(record_of "$1") prefix=${1#.}/
  rm -f "$tmp/index"
  [ ! -f "$record.index" ] || cp -p "$record.index" "$tmp/index"
  git -C "$1" ls-files -z --cached --ignored --exclude-standard >"$tmp/forced"
  enter_privately "$1" "$tmp/index"
  nothing=$(git hash-object -t tree /dev/null)
  before=$(cat "$record.tree") || before=$nothing
  # The task may have added files in spite of git's ignoring them.
  while IFS= read -r -d '' path; do
    if [ $kind = clone ] && readable "$path"; then printf '%s\0' "$path"; fi
  done <"$tmp/forced" | raw update-index -z --add --stdin
  if [ $kind = in_place ] && [ -f "$record.ignored" ]; then after=$(snapshot -X "$record.ignored"); else after=$(snapshot); fi
  differ() { git -c core.quotePath=false diff-tree -r --ignore-submodules --src-prefix="a$prefix" --dst-prefix="b$prefix" "$@" "$after"; }
  differ --patch --binary "$before" >>"$tmp/changes.patch"
  head=$(git rev-parse -q --verify HEAD) || head=$nothing
  { differ --name-only "$before"; differ --name-only "$head"; } | sort | uniq -d >>"$tmp/uncommitted"
  # What the owner had changed and the task has put back, as a stash or a reset does.
  start=$(cat "$record.head") || start=$nothing
  git -c core.quotePath=false diff-tree -r --ignore-submodules --name-only "$start" "$before" | sort >"$tmp/owners"
  differ --name-only "$start" | sort | comm -23 "$tmp/owners" - | while IFS= read -r path; do
    path=$prefix$path
    echo "${path#/}"
  done >>"$tmp/reverted"
)

# Commits that neither the original nor a remote has, on any branch or in the stash.
bundle() (
  record=$(record_of "$1")
  cd "$1"
  { cat "$record.known" || true; git for-each-ref --format='^%(objectname)' refs/remotes; } >"$tmp/known"
  git rev-list --all --stdin <"$tmp/known" >"$tmp/commits"
  cat "$tmp/commits" >>"$tmp/all-commits"
  git rev-list HEAD --stdin <"$record.known" >>"$tmp/new-commits" || true
  rm -f "$record.bundle"
  [ ! -s "$tmp/commits" ] || git bundle create -q "$record.bundle" --all --stdin <"$tmp/known"
)

cat "$kept/earlier.patch" >"$tmp/changes.patch" || true
: >"$tmp/uncommitted" >"$tmp/reverted" >"$tmp/all-commits" >"$tmp/new-commits"
repositories . >"$tmp/repositories"
while IFS= read -r inner; do
  compare "$inner"
  if [ "$what:$kind" = seal:clone ]; then bundle "$inner"; fi
done <"$tmp/repositories"
if [ "$what" = show ]; then show_patch "$tmp/changes.patch"; exit; fi

cp "$tmp/repositories" "$tmp/changes.patch" "$kept"
[ ! -s "$tmp/changes.patch" ] || git apply --numstat "$tmp/changes.patch" >"$tmp/counts"
touch "$tmp/counts"
say files "$(cut -f 3- "$tmp/counts" | sort -u | wc -l)"
say lines "$(awk '{ added += $1; removed += $2 } END { print "+" added + 0 " -" removed + 0 }' "$tmp/counts")"
say commits "$(wc -l <"$tmp/all-commits")"
say uncommitted "$(wc -l <"$tmp/uncommitted")"
say made "$(wc -l <"$tmp/new-commits")"
say reverted "$(awk 'NR <= 5 { list = list (NR > 1 ? ", " : "") $0 } END { if (NR) print list (NR > 5 ? " and more" : "") }' "$tmp/reverted")"
if [ $kind = clone ]; then say beside "$(ls -A "$own" | grep -cvxF -e .checkpoint -e .borrowed -e "$(basename "$PWD")" || true)"; fi
say end yes
