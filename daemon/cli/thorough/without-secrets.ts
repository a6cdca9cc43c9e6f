import { homedir } from "node:os";

/** Makes a line of the report fit to paste in public. A failed check quotes what a program printed, which may be anything. */
export function withoutSecrets(text: string, root: string): string {
  const spellings = (path: string) => (path.length > 1 ? [path, path.replaceAll("\\", "/")] : []);
  let shown = text;
  for (const path of spellings(root)) shown = shown.replaceAll(path, "$TRIAL");
  for (const path of spellings(homedir())) shown = shown.replaceAll(path, "~");
  return (
    shown
      .replace(/(\w:\/\/)[^\s/]*@/g, "$1***@")
      .replace(/\b(authorization: *(?:\w+ +)?|(?:token|password|secret|key)\w*=)\S+/gi, "$1***")
      .replace(/(_(?:token|password|secret|key|auth)\w*=)\S+/gi, "$1***")
      // Mask long runs of letters and digits. The test secret, its placeholder, the proxy's password and most tokens
      // have one.
      .replace(/(?=[a-z]*\d)[a-z\d]{24,}/gi, "***")
  );
}
