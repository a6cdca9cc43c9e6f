import { readFileSync } from "node:fs";
import { createRequire } from "node:module";

const AXE = readFileSync(createRequire(import.meta.url).resolve("axe-core/axe.min.js"), "utf8");

/** What axe-core finds wrong with a page as it is now, and whether it is wider than the screen. */
export async function faultsOf(page) {
  const { violations } = await page.evaluate(`if (!window.axe) { ${AXE} }; axe.run({ preload: false })`);
  const isTooWide = await page.evaluate(
    "[document.body, document.querySelector('main')].some((box) => box.scrollWidth > box.clientWidth)",
  );
  return [...violations.map(({ id, nodes }) => `${id}: ${nodes[0].html}`), ...(isTooWide ? ["it is too wide"] : [])];
}
