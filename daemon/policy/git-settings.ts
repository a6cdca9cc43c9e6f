/** Reads git's config files without starting git, which would take too long for hundreds of repositories. */

type Setting = [key: string, value: string];

const HEADER = String.raw`\[\s*([\w.-]+)(?:\s+"((?:[^"\\\n]|\\.)*)")?\s*\]`;
const ENTRY = String.raw`([a-z][\w-]*)[ \t]*(?:=((?:"(?:[^"\\\n]|\\[^])*"|\\[^]|[^"\\\n#;])*))?`;
const TOKEN = new RegExp(`[#;][^\\n]*|${HEADER}|${ENTRY}`, "gi");
const ESCAPES: Record<string, string> = { n: "\n", t: "\t", b: "\b", "\n": "" };

/** None of these can name a program. Git and editors write them in everyday work. */
const HARMLESS = new RegExp(
  `^(${[
    "core\\.(repositoryformatversion|filemode|bare|logallrefupdates|symlinks|ignorecase|precomposeunicode)",
    "core\\.(autocrlf|eol|sparsecheckout(cone)?|worktree|sharedrepository|untrackedcache)",
    "remote\\..*\\.(url|pushurl|fetch|push|mirror|tagopt|promisor|partialclonefilter|gh-resolved)",
    "submodule\\.(.*\\.)?(url|active|branch)",
    "(branch|extensions|user|index|pull|push|fetch|init|color|advice|gc|rerere)\\..*",
    "lfs\\.(repositoryformatversion|.*\\.(access|locksverify))|commit\\.gpgsign|receive\\.deny.*",
  ].join("|")})$`,
  "s",
);

export const mayNameProgram = ([key]: Setting) => !HARMLESS.test(key);

/** Keys are spelled as `git config --list` spells them. */
export function parseGitSettings(text: string): Setting[] {
  const settings: Setting[] = [];
  let section = "";
  for (const [, name, subsection, key, value = "true"] of text.replaceAll("\r\n", "\n").matchAll(TOKEN)) {
    if (name) section = name.toLowerCase() + (subsection === undefined ? "" : `.${subsection}`);
    if (!key) continue;
    const plain = value.trim().replace(/\\(.)|"/gs, (_, escaped = "") => ESCAPES[escaped] ?? escaped);
    settings.push([`${section}.${key.toLowerCase()}`, plain]);
  }
  return settings;
}
