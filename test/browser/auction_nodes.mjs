import { become, button, kill, peers, says, shows, startHouse, until } from "./auction_house.mjs";

// The page's own node lives on. The lots are so many that the one which dies is all but sure to have some.
export async function anotherNodeIsKilled(page) {
  const [house, other, victim] = await Promise.all(peers.map((peer, i) => startHouse(`node-${i}`, "127.0.0.1:0", "-cluster", peer, "-peers", peers.join())));
  const names = Array.from({ length: 16 }, (_, i) => `lot-${String(i).padStart(2, "0")}`);
  for (const name of ["ada", "bob", "eve"]) await house.call("POST", `/wallets/${name}/deposits`, { amount: 1_000_000 });
  await Promise.all(names.map((name) => house.call("PUT", `/lots/${name}`, { seller: "alan", seconds: 3600 })));
  await house.call("PUT", "/lots/quiet", { seller: "alan", seconds: 3600 });
  await page.goto(house.url);
  await become(page, "eve");
  await says(page, "connection", "Live");

  // Each lot's last bid is the one that was in flight at the kill, so no later one can bring the page up to date.
  const prices = names.map(() => 0);
  let killed = false;
  const bidders = Promise.all(names.map(async (name, i) => {
    while (!killed) await other.call("POST", `/lots/${name}/bids`, { bidder: prices[i] % 3 ? "ada" : "bob", amount: ++prices[i] });
  }));
  await until("bids for every lot", () => prices.every((price) => price > 3));
  await button(page, "Bid 10 for quiet").click();
  killed = true;
  await kill(victim);
  await bidders;
  await shows(page, "quiet", "eve");

  for (const [i, name] of names.entries()) await button(page, `Bid ${prices[i] + 10} for ${name}`).click();
  for (const name of names) await shows(page, name, "eve");
  const held = prices.reduce((sum, price) => sum + price + 10, 10);
  await says(page, "balance", `eve has ${1_000_000 - held} to spend, and ${held} in bids`);
  await house.balances();
  await Promise.all([house, other].map(kill));
}
