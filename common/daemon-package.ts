/**
 * The format of the daemon package that a brain serves. Daemons of every later release read it to upgrade, so only add
 * to it. The package for a system is its files, concatenated in the order of the manifest.
 */
import * as z from "zod/mini";

export const INSTALLER_PATH = "/install.js";
export const MANIFEST_PATH = "/daemon/manifest.json";
/** The system's name is appended to this path. */
export const PACKAGE_PATH = "/daemon/package/";

const fileSchema = z.object({
  /** Relative to the package's root. No name in it starts with a dot. */
  path: z.string().check(z.regex(/^[\w@][\w@+.-]*(\/[\w@][\w@+.-]*)*$/)),
  size: z.int().check(z.gte(0)),
  sha256: z.string(),
  /** The platform and processor as Node names them, such as "darwin-arm64". Left out if every system needs the file. */
  system: z.optional(z.string()),
});

export const manifestSchema = z.object({
  release: z.string().check(z.regex(/^\d+\.\d+\.\d+[\w.+-]*$/)),
  oldestNode: z.string().check(z.regex(/^[\d.]+$/)),
  files: z.array(fileSchema),
});

export type Manifest = z.infer<typeof manifestSchema>;

/** Undefined if the package has no addons for that system. */
export function filesFor({ files }: Manifest, system: string): Manifest["files"] | undefined {
  if (!files.some((file) => file.system === system)) return undefined;
  return files.filter((file) => !file.system || file.system === system);
}
