// Runs each scene of the auction's page in a tab of one browser.
import { doubleClicks, keptName, raiseAndOwnLot, results, sevenTabs, slowServer } from "./auction_bids.mjs";
import { killHouses, startHouse } from "./auction_house.mjs";
import { keyboardAndRestart } from "./auction_keyboard.mjs";
import { anotherNodeIsKilled } from "./auction_nodes.mjs";
import { manyLots } from "./auction_pages.mjs";
import { withPage } from "./browser.mjs";

// doubleClicks is last, since it replaces the clock of every tab.
const scenes = [keyboardAndRestart, keptName, raiseAndOwnLot, slowServer, sevenTabs, results, manyLots, anotherNodeIsKilled, doubleClicks];

try {
  const house = await startHouse("shared");
  await withPage("about:blank", { width: 390, height: 700, expectedErrors: [/net::ERR_|status of (402|403|503|504)/] }, async (first) => {
    for (const scene of scenes) {
      const began = Date.now();
      const page = await first.context().newPage();
      await scene(page, house);
      await page.close();
      console.log(`${scene.name} took ${Date.now() - began} ms`);
    }
  });
} finally {
  await killHouses();
}
