/** `host` is a URL's host name, so an IPv6 address is in brackets. */
export const isLoopback = (host: string) => /^(localhost|127(\.\d+){3}|\[::1\])$/.test(host);
