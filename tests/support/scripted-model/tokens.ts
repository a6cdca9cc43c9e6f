const PIECE = /.{1,32}/gsu;
const CHARACTERS_PER_TOKEN = 4;

/** Text in the pieces that it is streamed in. */
export const pieces = (text = ""): string[] => text.match(PIECE) ?? [];

export const countTokens = (value: unknown) => Math.ceil(JSON.stringify(value).length / CHARACTERS_PER_TOKEN);
