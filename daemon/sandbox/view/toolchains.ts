/**
 * Finds the least that must be readable for the programs on the owner's PATH to work. Settings and tokens lie beside
 * those programs, and must stay hidden.
 */
import { type Dirent, existsSync, readdirSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { contains } from "../../policy/real-path.ts";
import { trace } from "../../policy/trace.ts";

const MAX_PROGRAM_FOLDERS = 200;
const PROGRAM_FOLDER = /^(s?bin|shims)$/;
/** What may lie beside a folder of programs: in any prefix, in pyenv and its kind, and in Homebrew. */
const PARTS = [
  ...["bin", "lib", "lib64", "libexec", "include", "share", "pyvenv.cfg"],
  ...["shims", "versions", "version", "plugins", "pyenv.d", "rbenv.d", "installs"],
  ...["Cellar", "opt", "Homebrew", "Library/Homebrew", "etc/ca-certificates", "etc/openssl@3", "ssl/cacert.pem"],
];
/** ~/.local/share is where every application keeps its data, keyrings included. */
const PARTS_OF_DOT_LOCAL = ["lib", "lib64", "libexec", "include"];
/** A prefix with one of these is Go or a JDK as it was unpacked, and is needed whole. */
const WHOLE_INSTALL_MARKS = ["pkg/tool", "lib/jrt-fs.jar"];

interface Surroundings {
  userHome: string;
  /** Whether a real path is readable already. */
  isSystem(path: string): boolean;
  /** Whether jobs can write at a real path, and so could plant a link there. */
  isWritable(path: string): boolean;
}

/** Gives the paths to make readable, and the files directly in the folders of programs. */
export function toolchainPaths(programFolders: string[], around: Surroundings): { paths: string[]; files: string[] } {
  const paths = new Set<string>();
  const files: string[] = [];
  const folders = new Set(programFolders);
  let count = 0;
  // The loop also visits the folders that it adds.
  for (const folder of folders) {
    const { real, stats, links } = trace(folder);
    if (!stats?.isDirectory() || contains(real, around.userHome) || real === "/tmp") continue;
    if (links.some(({ path }) => around.isWritable(path)) || ++count > MAX_PROGRAM_FOLDERS) continue;
    paths.add(folder);
    if (around.isSystem(real) && !real.startsWith("/usr/local/")) continue;
    for (const part of partsBeside(real, around.userHome)) paths.add(part);

    for (const entry of entriesOf(real)) {
      const path = join(real, entry.name);
      if (entry.isFile()) files.push(path);
      if (!entry.isSymbolicLink()) continue;
      // pipx and uv install a program as a link into the tool's own prefix.
      const program = trace(path);
      const runs = program.stats?.isFile() && program.stats.mode & 0o111;
      if (!runs || around.isSystem(program.real) || around.isWritable(program.real)) continue;
      if (program.links.some((link) => around.isWritable(link.path))) continue;
      paths.add(path);
      for (const step of [...program.links.map((link) => link.path), program.real]) {
        if (PROGRAM_FOLDER.test(basename(dirname(step)))) folders.add(dirname(step));
      }
    }
  }
  return { paths: [...paths], files };
}

function partsBeside(folder: string, userHome: string): string[] {
  const prefix = dirname(folder);
  if (!PROGRAM_FOLDER.test(basename(folder)) || contains(prefix, userHome)) return [];
  if (basename(prefix) === ".local") return PARTS_OF_DOT_LOCAL.map((part) => join(prefix, part));
  if (WHOLE_INSTALL_MARKS.some((mark) => existsSync(join(prefix, mark)))) return [prefix];
  return PARTS.map((part) => join(prefix, part));
}

function entriesOf(folder: string): Dirent[] {
  try {
    return readdirSync(folder, { withFileTypes: true });
  } catch {
    // Its programs may still run by name.
    return [];
  }
}
