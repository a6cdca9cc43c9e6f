import { createReadStream, statSync } from "node:fs";
import { pipeline } from "node:stream/promises";
import { type Name, namesIn } from "./file-names.ts";
import { rawGit } from "./raw-git.ts";

/** The files that a patch touches, and how many lines it adds and removes. */
export async function countsIn(patch: string): Promise<{ names: Name[]; added: number; removed: number }> {
  if (statSync(patch).size === 0) return { names: [], added: 0, removed: 0 };
  const git = (await rawGit(undefined))({ workTree: "/" });
  const rows = namesIn(await git(["apply", "--numstat", "-z", patch])).map(
    (row) => /^(.*?)\t(.*?)\t(.*)$/s.exec(row) ?? [],
  );
  const sum = (column: number) => rows.reduce((total, row) => total + (Number(row[column]) || 0), 0);
  return { names: [...new Set(rows.map(([, , , name = ""]) => name))], added: sum(1), removed: sum(2) };
}

/** Prints a patch without the contents of binary files. */
export function printPatch(patch: string): Promise<void> {
  async function* withoutBinaries(chunks: AsyncIterable<string>) {
    let [rest, isBinary] = ["", false];
    const isShown = (line: string) => {
      if (line.startsWith("diff --git ")) isBinary = false;
      const shown = !isBinary;
      if (line === "GIT binary patch") isBinary = true;
      return shown;
    };
    for await (const chunk of chunks) {
      const lines = chunk.split("\n");
      lines[0] = rest + lines[0];
      rest = lines.pop() ?? "";
      yield Buffer.from(
        lines
          .filter(isShown)
          .map((line) => `${line}\n`)
          .join(""),
        "latin1",
      );
    }
  }
  return pipeline(createReadStream(patch, "latin1"), withoutBinaries, process.stdout);
}
