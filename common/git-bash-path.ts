/** Git Bash prints C:\code as /c/code, and a Worker passes that on to its other tools. */
export const fromGitBash = (path: string) =>
  path.replace(/^\/([a-z])(\/|$)/i, (_, drive) => `${drive.toUpperCase()}:/`);
