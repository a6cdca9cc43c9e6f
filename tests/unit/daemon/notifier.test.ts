import { expect, test } from "vitest";
import { notificationCommand } from "../../../daemon/approvals/notifier.ts";

const TEXT = `A job asks. " & (do shell script "id") '; $(id) <b> \\074`;

test("a notification's text is never part of a script, and never markup", () => {
  const [mac, windows, linux] = ["darwin", "win32", "linux"].map((platform) => notificationCommand(platform, TEXT));
  expect(mac.args.filter((arg) => arg.includes("$(id)"))).toEqual([TEXT]);
  expect(mac.args.at(-2)).not.toBe("-e");
  expect([windows.args.join().includes("$(id)"), windows.env.FARHAND_TEXT]).toEqual([false, TEXT]);
  expect(linux.args.at(-1)).toBe(`A job asks. " &amp; (do shell script "id") '; $(id) &lt;b&gt; \\\\074`);
});
