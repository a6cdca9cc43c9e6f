// The dashboard's content policy forbids inline styles, and xterm.js writes them in two ways. It has no option for that,
// so this changes both to the CSS object model, which the policy allows. The build fails if an upgrade moves them.
import { readFileSync } from "node:fs";

const CHANGES = [
  // brain/web/parts/terminal/adopted-style.ts defines this element.
  { from: /createElement\("style"\)/g, to: 'createElement("adopted-style")', count: 3 },
  { from: /setAttribute\("style",(`[^`]+`)\)/g, to: "style.cssText=$1", count: 1 },
];

export const xtermStyles = {
  name: "xterm-styles",
  setup(build) {
    build.onLoad({ filter: /[\\/]xterm\.mjs$/ }, ({ path }) => {
      let contents = readFileSync(path, "utf8");
      for (const { from, to, count } of CHANGES) {
        const found = contents.match(from)?.length ?? 0;
        if (found !== count) throw new Error(`xterm.js has ${from} ${found} times, not ${count}. Update this plugin.`);
        contents = contents.replace(from, to);
      }
      return { contents };
    });
  },
};
