import { fillRoutersLog, launchChromium } from "../support/chromium.ts";

/** Scrolls 300 px at each frame, and gives the times between frames. */
const SCROLL = `(async () => {
  const [box, times] = [document.querySelector(".rows"), []];
  for (let frame = 0, last = await new Promise(requestAnimationFrame); frame < 600; frame++) {
    box.scrollTop -= 300;
    const now = await new Promise(requestAnimationFrame);
    times.push(now - last);
    last = now;
  }
  return times.sort((a, b) => a - b);
})()`;

export async function dashboard(world) {
  fillRoutersLog(world);
  const browser = await launchChromium();
  try {
    const page = await browser.newPage({ viewport: { width: 1280, height: 800 } });
    let bytes = 0;
    page.on("response", (response) => {
      if (!response.url().includes("/v1/")) bytes += Number(response.headers()["content-length"]);
    });
    await page.goto((await world.post("/v1/sign-in-links")).url);
    await page.getByText("Choose a model").waitFor();
    console.log(`first load: ${(bytes / 1000).toFixed(1)} kB`);
    const began = performance.now();
    await page.evaluate("location.hash = '#/trajectory/router'");
    await page.getByText("Line 10000.").waitFor();
    console.log(`10,000 events shown in ${Math.round(performance.now() - began)} ms`);
    const times = await page.evaluate(SCROLL);
    console.log(`scrolling: ${times[300].toFixed(1)} ms a frame, ${times[594].toFixed(1)} ms at p99`);
  } finally {
    await browser.close();
  }
}
