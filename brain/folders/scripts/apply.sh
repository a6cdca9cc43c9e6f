# Given: what ("apply" or "undo") and branch. Runs in the owner's checkout, and runs nothing from the task's folder.
patch=$kept/changes.patch
[ -f "$patch" ] || fail "The task's folder is gone from the machine."
if [ "$what" = apply ]; then forward=--no-reverse backward=--reverse; else forward=--reverse backward=--no-reverse; fi
try() { raw apply --whitespace=nowarn --no-ignore-whitespace "$@" "$patch"; }

# Git knows only whether a file can be run.
restore_modes() {
  while IFS= read -r -d '' entry; do
    path=${entry#* } mode=$((8#${entry%% *}))
    [ -f "$path" ] && [ ! -L "$path" ] || continue
    if [ ! -x "$path" ]; then mode=$((mode & ~8#111)); elif ! ((mode & 8#100)); then mode=$((mode | (mode & 8#444) >> 2)); fi
    chmod "$(printf %o $mode)" "$path" || true
  done <"$tmp/modes"
}

# Git removes every file before it writes any, so a write that fails would cost the owner the others.
change_files() {
  try --numstat -z >"$tmp/counts"
  : >"$tmp/present" >"$tmp/absent" >"$tmp/modes"
  while IFS= read -r -d '' entry; do
    path=./${entry#*$'\t'*$'\t'}
    if [ -f "$path" ] || [ -L "$path" ]; then list=present; else list=absent; fi
    printf '%s\0' "$path" >>"$tmp/$list"
    if [ -f "$path" ] && [ ! -L "$path" ]; then
      printf '%s %s\0' "$(stat -c %a "$path" 2>/dev/null || stat -f %Lp "$path")" "$path" >>"$tmp/modes"
    fi
  done <"$tmp/counts"
  rm -f "$kept/before.tar"
  [ ! -s "$tmp/present" ] || tar -cf "$kept/before.tar" --null -T "$tmp/present"
  if try $forward; then restore_modes; return; fi
  xargs -0 rm -f <"$tmp/absent" || true
  if [ -s "$tmp/present" ] && ! tar -xpf "$kept/before.tar" && ! try --check $forward; then
    fail "Git failed halfway. The files as they were are in $kept/before.tar."
  fi
  fail "Nothing was changed."
}

keep_commits() {
  bundle=$(record_of "$1").bundle
  [ -f "$bundle" ] && [ -e "$1/.git" ] || return 0
  git -C "$1" bundle unbundle "$bundle" >"$tmp/heads" || return
  while read -r commit ref; do
    case $ref in "refs/heads/$branch") name=$branch ;; refs/*/*) name=$branch-${ref#refs/*/} ;; *) name=$branch-${ref#refs/} ;; esac
    if [ "$ref" != HEAD ] || [ "$(grep -c "^$commit" "$tmp/heads")" = 1 ]; then
      # The owner may have built on the branch that an earlier apply left, or be on it.
      if { git -C "$1" show-ref -q "refs/heads/$name" && ! git -C "$1" merge-base --is-ancestor "refs/heads/$name" "$commit"; } ||
        ! git -C "$1" branch -f -- "$name" "$commit"; then
        name=$name-${commit:0:8}
        git -C "$1" branch -f -- "$name" "$commit" || return
      fi
      say branch "$name"
    fi
  done <"$tmp/heads"
}

if [ -s "$patch" ]; then
  if try --check $forward; then change_files; else try --check $backward 2>/dev/null || fail "Nothing was changed."; fi
fi
# The files have changed by now, so this can't fail the whole.
[ "$what" = undo ] || while IFS= read -r inner; do keep_commits "$inner" || say unkept yes; done <"$kept/repositories"
