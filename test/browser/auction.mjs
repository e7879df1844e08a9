// Runs each scene of the auction's page in a tab of one browser.
import { doubleClicks, keptName, raiseAndOwnLot, results, sevenTabs, slowServer } from "./auction_bids.mjs";
import { killHouses, startHouse } from "./auction_house.mjs";
import { keyboardAndRestart } from "./auction_keyboard.mjs";
import { anotherNodeIsKilled } from "./auction_nodes.mjs";
import { manyLots } from "./auction_pages.mjs";
import { withPage } from "./browser.mjs";

const expectedErrors = [/net::ERR_|status of (402|403|5\d\d)/];

try {
  const house = await startHouse("shared");
  await withPage("about:blank", { width: 390, height: 700, expectedErrors }, async (first) => {
    const play = async (...scenes) => {
      for (const scene of scenes) {
        const page = await first.context().newPage();
        await scene(page, house);
        await page.close();
        console.log(`${scene.name} has passed`);
      }
    };
    // Scenes mostly wait, so those with a house of their own run beside the rest. But one tab's size spoils another's screenshot.
    const lanes = [[keptName, raiseAndOwnLot, slowServer, sevenTabs, results], [keyboardAndRestart, anotherNodeIsKilled], [manyLots]];
    if (process.env.VERTIGO_SCREENSHOTS) await play(...lanes.flat());
    else await Promise.all(lanes.map((scenes) => play(...scenes)));
    await play(doubleClicks); // it replaces the clock of every tab
  });
} finally {
  await killHouses();
}
