// Renews the leases on a page's questions while the user is active.

import { postJson } from "./api_client.js";

const POLL_INTERVAL_MS = 3000;
const RENEW_INTERVAL_MS = 20_000;
const IDLE_TIMEOUT_MS = 10 * 60_000;

let lastActiveAt = Date.now();
for (const type of ["keydown", "pointerdown", "pointermove"]) {
  addEventListener(type, () => (lastActiveAt = Date.now()), { capture: true, passive: true });
}

/** Call `renew` periodically, and on every poll while `isStarved()`. Release the leases on pagehide. */
export function keepLeasesAlive({ project, kind, signal }, renew, isStarved = () => false) {
  let renewedAt = Date.now();
  const timer = setInterval(() => {
    const now = Date.now();
    if (now - lastActiveAt > IDLE_TIMEOUT_MS || (now - renewedAt < RENEW_INTERVAL_MS && !isStarved())) return;
    renewedAt = now;
    renew();
  }, POLL_INTERVAL_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  onpagehide = () => postJson("leave", { project, kind }, {}, { keepalive: true }).catch(() => {});
}
