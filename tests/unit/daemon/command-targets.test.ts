import { expect, test } from "vitest";
import { targetsOf } from "../../../daemon/folders/in-place/command-targets.ts";

const NOTHING = { writes: [], mayWrite: [], removes: [], fills: [], sources: [], sweeps: false, resets: false };
const ANY_FILE = { sweeps: true, resets: true };

test.each([
  ["rm a \\\n  b", { removes: ["a", "b"] }],
  ["# don't keep a -> b\nrm a#1\necho 'x' > c # > d", { removes: ["a#1"], writes: ["c"] }],
  ["(cd sub && rm a); echo x > b; cd sub; cd -; rm c", { removes: ["sub/a", "c"], writes: ["b"] }],
  ["/bin/rm src/{a,b}.ts '{c,d}'", { removes: ["src/a.ts", "src/b.ts", "{c,d}"] }],
  ["mkdir a; cp -r b c", { writes: ["a", "c", "c/b"], fills: ["c", "c/b"], sources: ["b"] }],
  ["rm -f -- -a", { removes: ["-a"] }],
  ["perl -Mstrict count.pl data", {}],
  ["sed -i.bak -e1d a", { writes: ["a", "a.bak"] }],
  ["find . -name '*.log' -exec rm {} +", { sweeps: true }],
  ["git checkout -- a && npm test", { mayWrite: ["a"], sweeps: true }],
  ["git -C sub restore a && npm test", { mayWrite: ["sub/a"], sweeps: true }],
  ["git -C sub reset --hard && git status | head", ANY_FILE],
  ["git checkout .", ANY_FILE],
  ["git stash && git pull", { sweeps: true }],
  ["git reset HEAD a && git restore --staged b && git stash list && git commit -m x", {}],
  ["git checkout -b fix && git clean -n && git rm --cached a && npm test", {}],
  ["git rm a && git mv b c", { removes: ["a", "b"], writes: ["c", "c/b"] }],
])("only what a line plainly writes or removes counts as its own: %j", (line, targets) => {
  expect(targetsOf(line, "/top", "/top")).toEqual({ ...NOTHING, ...targets });
});

test.each([
  // A line, the files that it surely writes, and those that it has surely written if it succeeded.
  ["cd . && touch a && npm test > b && touch c", "a b", "a b c"],
  ["grep -q x a && touch a; sleep 5", "", ""],
  ["npm test | tee a; touch b", "a", "a b"],
  ["test -e a || touch a; touch b", "", "b"],
  ["make && touch a || true", "", ""],
  ["cd . ||\n { touch a; touch b; }; (touch c)", "c", "c"],
  ["if make; then touch a; fi; for x in $y; do echo > b; done; f() { touch d; }; touch c", "", "c"],
  ["make && exit; touch a", "", ""],
  ["cp -n x a; cp -t b x y; mv -u x c; echo >> d; grep x y >> e", "d", "d"],
  ["sed -i -f edits a; touch -r old b; perl -pi fix.pl c", "a b c", "a b c"],
])("a file that %j may never write isn't taken for its own", (line, always, onSuccess) => {
  const writes = (hasSucceeded) => targetsOf(line, "/top", "/top", hasSucceeded).writes.join(" ");
  expect([writes(false), writes(true)]).toEqual([always, onSuccess]);
});
