/** Prose takes about four bytes a token, and code, JSON and Chinese about three. Too high a guess is the safe one. */
export const BYTES_PER_TOKEN = 3;

export const bytesOf = (value: unknown) => Buffer.byteLength(JSON.stringify(value));

export const estimateTokens = (value: unknown) => Math.ceil(bytesOf(value) / BYTES_PER_TOKEN);
