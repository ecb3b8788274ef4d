// Waits for the final account of a live crawl, which does not stay for the next poll.

import { wait } from "./api.js";

const SHORTEST_WAIT = 1000;

// A browser has six connections to a host, so one tab holds the request and tells the others.
const tabs = new BroadcastChannel("ending");
const inTurn = (signal, task) => navigator.locks?.request("ending", { signal }, task) ?? task();

let waiting = null;

/** Calls `ended` with the account, or `brokeOff` if the wait ends without one. Does nothing while it waits already. */
export async function awaitEnding(ended, brokeOff) {
  if (waiting) return;
  waiting = new AbortController();
  const [{ signal }, began] = [waiting, performance.now()];
  tabs.onmessage = ({ data }) => {
    tabs.onmessage = null;
    waiting?.abort();
    ended(data);
  };
  try {
    await inTurn(signal, async () => {
      const account = await wait("ending");
      tabs.onmessage = null;
      tabs.postMessage(account);
      ended(account);
    });
  } catch {
    // The poll that this asks for may begin the next wait.
    if (!signal.aborted) setTimeout(brokeOff, began + SHORTEST_WAIT - performance.now());
  }
  waiting = null;
}
