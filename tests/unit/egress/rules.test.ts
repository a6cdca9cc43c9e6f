import { expect, test } from "vitest";
import { upstreamProxyFor } from "../../../common/upstream-proxy.ts";
import { isWithinLimits } from "../../../daemon/egress/request-limits.ts";
import { parseTarget } from "../../../daemon/egress/target.ts";
import { isPublicAddress } from "../../../daemon/net/address.ts";

const words = (text) => text.trim().split(/\s+/);

test("no loopback, private, link-local or reserved address is public, however it is written", () => {
  const addresses = words(`
    0.0.0.0 0.1.2.3 127.0.0.1 127.255.255.254 10.0.0.1 172.16.0.1 172.31.255.255 192.168.1.1 169.254.0.1
    100.64.0.1 100.127.255.255 192.0.0.1 198.18.0.1 224.0.0.1 255.255.255.255
    :: ::1 0:0:0:0:0:0:0:1 fe80::1 fe80::1%eth0 FC00::1 fd12:3456::1 fec0::1 ff02::1 2001:db8::1
    ::ffff:127.0.0.1 ::ffff:7f00:1 ::FFFF:10.0.0.1 ::ffff:0:0 ::127.0.0.1 ::ffff:0:10.0.0.1
    64:ff9b::10.0.0.1 64:ff9b::1 64:ff9b:: 64:ff9b:1::1 2002:7f00:1:: 2001::1 0x7f.1 2130706433 example`);
  expect(addresses.filter((address) => isPublicAddress(address, []))).toEqual([]);
});

test("the addresses just beside those ranges are public, unless they are the machine's own", () => {
  const addresses = words(`
    9.255.255.255 11.0.0.0 172.15.255.255 172.32.0.0 100.63.255.255 100.128.0.0 169.253.0.1 223.255.255.255
    2600::1 2001:200::1 ::ffff:11.0.0.1 64:ff9b::11.0.0.1`);
  expect(addresses.filter((address) => !isPublicAddress(address, []))).toEqual([]);
  const own = ["11.0.0.1", "2600:0:0::1"];
  expect(["11.0.0.1", "::ffff:b00:1", "2600::1"].filter((address) => isPublicAddress(address, own))).toEqual([]);
});

test("a host has one spelling by the time it is checked", () => {
  const hostOf = (authority) => parseTarget(authority, 80).host;
  expect(new Set(words("0x7f.1 2130706433 0177.0.0.1 127.1 127.0.0.1.").map(hostOf))).toEqual(new Set(["127.0.0.1"]));
  expect(words("API.Test. [0:0::1]:81").map(hostOf)).toEqual(["api.test", "::1"]);
  for (const bad of words("a@b a/b a:0 a:65536 a..b . *.a.test a%2eb [::1 1.2.3.4.5")) {
    expect(() => hostOf(bad), bad).toThrow("can't read");
  }
});

test("a path is within a limit only if every server would read it so", () => {
  const rule = { methods: [], paths: ["/repos/acme/", "/orgs/*/teams", "/acme/shop*"] };
  const allows = (path) => isWithinLimits(rule, { method: "GET", path, headers: {} });
  const inside =
    "/repos/acme /repos/acme/a.b?x=../.. /repos/%61cme/x /repos/acme/a%2Fb /orgs/x/teams/1 /acme/shop.git/info";
  const outside = String.raw`
    / /repos /repos/acme2 //repos/acme /REPOS/acme /repos/acme/../x /repos/acme/%2e%2E/x /repos/acme/..%2fx /repos/acme/..
    /repos/acme/%252e%252e/x /repos/acme/..;/x /repos/acme/..\x /repos/acme/..%5cx /repos/acme/%c0%ae%c0%ae/x
    /repos/acme/.%09./x /repos/acme/%ef%bc%8e%ef%bc%8e/x /repos%2facme /orgs//teams /orgs/a%2fb/teams /orgs/a#/teams /x?/repos/acme`;
  expect(words(inside).filter((path) => !allows(path))).toEqual([]);
  expect(words(outside).filter(allows)).toEqual([]);
});

test("an override of the method or path is outside any limit on it", () => {
  const allows = (method, path, headers = {}) =>
    isWithinLimits({ methods: ["GET"], paths: ["/a"] }, { method, path, headers });
  expect(allows("GET", "/a")).toBe(true);
  expect(allows("POST", "/a")).toBe(false);
  expect(allows("GET", "/a?%5Fmethod=DELETE")).toBe(false);
  expect(allows("GET", "/a", { "x-http-method-override": "DELETE" })).toBe(false);
  expect(allows("GET", "/a", { "x-original-url": "/b" })).toBe(false);
});

test("the upstream proxy is found in either case, and NO_PROXY and loopback pass it by", () => {
  const env = { HTTPS_PROXY: "me:p%40ss@proxy.test:3128", no_proxy: ".corp.test, one.test:8443,10.0.0.0/8 [fd00::1]" };
  const proxyFor = (authority) => upstreamProxyFor(env, parseTarget(authority, 443), "https");
  expect(proxyFor("api.test")).toEqual({
    host: "proxy.test",
    port: 3128,
    tls: false,
    headers: { "Proxy-Authorization": `Basic ${btoa("me:p@ss")}` },
  });
  expect(words("corp.test a.corp.test one.test:8443 10.1.2.3 [fd00::1] localhost").filter(proxyFor)).toEqual([]);
  expect(words("notcorp.test one.test 11.1.2.3").every(proxyFor)).toBe(true);
  expect(() => upstreamProxyFor({ https_proxy: "socks5://a:b@c" }, parseTarget("api.test:1"), "https")).toThrow(
    "http://",
  );
});
