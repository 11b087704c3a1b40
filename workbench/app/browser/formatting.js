// Number formatting for messages.

/** Format `count` with thousands separators. */
export const formatNumber = (count) => count.toLocaleString("en");
/** Format `count` with `noun`, pluralized: "2 rows". */
export const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;
/** Format a `fraction` from 0 to 1 as a whole percentage. */
export const formatPercent = (fraction) => `${Math.round(100 * fraction)}%`;
