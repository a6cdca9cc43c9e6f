/** The file name for a post that is sent as a file. The name is also used to check whether the post arrived. */
export const fileName = (key: string) => `${key.replace("post", "detail")}.md`;
