/** The name of a post that goes as a file, by which it is found again. */
export const fileName = (key: string) => `${key.replace("post", "detail")}.md`;
