// The client of the pages' routes. Answers are sent in order and retried until acknowledged, each with
// an idempotency key. The module outlives any one page of the app.

const RETRY_DELAY_MS = 1000;
const pendingAnswers = [];
let pendingFlush = null;

/** `crypto.randomUUID` is missing where the app is served over plain HTTP beyond localhost. */
const generateKey = () =>
  [...crypto.getRandomValues(new Uint8Array(16))].map((byte) => byte.toString(16).padStart(2, "0")).join("");

/** Identifies this tab as the holder of leases, so that no two tabs get the same question. */
const tabId = generateKey();

/** The state of the answer queue. Fires "change" whenever `status` changes. */
export const saveState = Object.assign(new EventTarget(), { status: { isSaved: true, errorMessage: null } });

/** Like `fetch`, but any failure is an error with a message for the user. */
export async function fetchOrThrow(url, options) {
  const response = await fetch(url, options).catch(() => null);
  if (!response) throw new Error("The workbench doesn't answer. Is it still running?");
  if (response.ok) return response;
  const { error } = await response.json().catch(() => ({}));
  throw new Error(error ?? "The workbench met a fault.");
}

// A lone surrogate is invalid in UTF-8, so it would block this request and every answer after it.
const replaceLoneSurrogates = (_, value) => (typeof value === "string" ? value.toWellFormed() : value);

/**
 * Post `body` to a page route, and resolve to the JSON response. With `keepalive`, the request
 * outlives the page. If the kind's parts have changed, the page reruns and the promise never settles.
 */
export async function postJson(route, { project, kind, parts, rerun }, body = {}, { keepalive } = {}) {
  const response = await fetchOrThrow(`/api/labelling/${route}`, {
    method: "POST",
    headers: { "Content-Type": "application/json" },
    body: JSON.stringify(
      { project, kind, holder: tabId, parts: parts?.map(({ name }) => name), ...body },
      replaceLoneSurrogates,
    ),
    keepalive,
  });
  const result = await response.json();
  if (!result.stale) return result;
  rerun(); // a colleague has changed the parts, so the module is restarted
  return new Promise(() => {});
}

/** Resolve after the retry delay. */
export const waitBeforeRetry = () => new Promise((resolve) => setTimeout(resolve, RETRY_DELAY_MS));

/** Queue an answer for saving, and return its idempotency key. */
export function enqueueAnswer(page, answer) {
  const key = generateKey();
  const second = page.second && answer.type !== "undo" && answer.type !== "skip";
  pendingAnswers.push({ page, answer: { ...answer, key, second } });
  updateStatus(saveState.status.isSaved ? null : saveState.status.errorMessage);
  pendingFlush ??= flushAnswers();
  return key;
}

/** Resolve once the server has acknowledged every queued answer. */
export async function waitUntilSaved() {
  while (pendingFlush) await pendingFlush;
}

async function flushAnswers() {
  while (pendingAnswers.length) {
    const { page } = pendingAnswers[0];
    const otherPageIndex = pendingAnswers.findIndex((item) => item.page !== page);
    const answers = pendingAnswers.slice(0, otherPageIndex < 0 ? undefined : otherPageIndex).map((item) => item.answer);
    try {
      const { refusals } = await postJson("answers", page, { answers });
      pendingAnswers.splice(0, answers.length);
      updateStatus(refusals[0] ?? null);
    } catch (error) {
      updateStatus(`Not saved yet. ${error.message}`);
      await waitBeforeRetry();
    }
  }
  pendingFlush = null;
}

function updateStatus(errorMessage) {
  saveState.status = { isSaved: !pendingAnswers.length, errorMessage };
  saveState.dispatchEvent(new Event("change"));
}

addEventListener("beforeunload", (event) => pendingAnswers.length && event.preventDefault());
