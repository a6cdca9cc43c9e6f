/** An issue or a pull request is one thread, such as github:acme/shop#12. */

export const threadOf = (repository: string, number: number) => `github:${repository.toLowerCase()}#${number}`;

export function issueOf(thread: string) {
  const [, owner, repo, number] = /^github:([\w.-]+)\/([\w.-]+)#(\d+)$/.exec(thread) ?? [];
  return owner && repo ? { owner, repo, issue_number: Number(number) } : undefined;
}

/** Finds the thread for a link, or for OWNER/NAME#NUMBER. */
export function threadOfLink(link: string): string | undefined {
  const [, repository, number] = /([\w.-]+\/[\w.-]+)(?:#|\/(?:pulls?|issues)\/)(\d{1,9})\b/.exec(link) ?? [];
  return repository && threadOf(repository, Number(number));
}
