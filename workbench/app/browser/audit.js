// Random names, each marked right or wrong, for the Progress page. They are drawn in rounds.

import { enqueueAnswer, postJson, saveState, waitUntilSaved } from "./api_client.js";
import { addKeyHandler, createButton, createElement, createNameView, setChildren } from "./dom.js";
import { keepLeasesAlive } from "./leases.js";

/** Mount the audit card in `page.root`. */
export function start(page) {
  const errorBanner = Object.assign(createElement("div", "wb-notice wb-error"), { role: "alert", hidden: true });
  const card = createElement("section", "wb-card wb-audit");
  setChildren(page.root, errorBanner, card);
  const queue = []; // unanswered names, each with its `position` in its round
  const undoStack = []; // the answers' keys and names, latest last
  let isFetching = false;

  function showError(message) {
    errorBanner.hidden = !message;
    errorBanner.textContent = message;
  }

  async function fetchRound() {
    if (isFetching) return;
    isFetching = true;
    render();
    await waitUntilSaved();
    try {
      const { audits } = await postJson("audits", page, { exclude: queue.map(({ text }) => text) });
      // An answer may have been undone, or given again, while the request was under way.
      const knownTexts = new Set([...queue, ...undoStack.map(({ name }) => name)].map(({ text }) => text));
      const names = audits.filter(({ text }) => !knownTexts.has(text));
      queue.push(...names.map((name, index) => ({ ...name, position: `${index + 1} of ${names.length}` })));
    } catch (error) {
      return showError(error.message);
    } finally {
      isFetching = false;
    }
    render();
  }

  function render() {
    const [name] = queue;
    const undoButton = createButton("Undo", "U", undoAnswer);
    undoButton.disabled = !undoStack.length;
    if (!name) {
      const message = createElement("p", "wb-empty", isFetching ? "Drawing names…" : "Every name has been checked.");
      return setChildren(card, message, undoStack.length && createElement("div", "wb-row", undoButton));
    }
    const answerButtons = [
      createButton("Right", "Y", () => sendAnswer(true), "wb-primary"),
      createButton("Wrong", "N", () => sendAnswer(false)),
    ];
    const title = createElement("p", "wb-eyebrow", `Is every part right? ${name.position}`);
    setChildren(
      card,
      title,
      createNameView(name, page.parts),
      createElement("div", "wb-row", ...answerButtons, undoButton),
    );
  }

  function sendAnswer(correct) {
    const name = queue.shift();
    if (!name) return;
    undoStack.push({ name, key: enqueueAnswer(page, { type: "audit", text: name.text, spans: name.spans, correct }) });
    render();
    if (!queue.length) fetchRound();
  }

  function undoAnswer() {
    const lastAnswer = undoStack.pop();
    if (!lastAnswer) return;
    enqueueAnswer(page, { type: "undo", undoes: lastAnswer.key });
    queue.unshift(lastAnswer.name);
    render();
  }

  // The page computes the estimate, so it runs again whenever all answers are saved.
  const handleStatus = () => {
    showError(saveState.status.errorMessage);
    if (saveState.status.isSaved) page.rerun();
  };
  saveState.addEventListener("change", handleStatus, { signal: page.signal });
  const actions = { y: () => sendAnswer(true), n: () => sendAnswer(false), u: undoAnswer };
  addKeyHandler(page, ({ key, ctrlKey, metaKey }) => {
    const action = ctrlKey || metaKey ? key === "z" && undoAnswer : actions[key.toLowerCase()];
    if (action) action();
    return Boolean(action);
  });
  keepLeasesAlive(page, () => postJson("renew", page, { held: queue.map(({ text }) => text) }).catch(() => {}));
  fetchRound();
}
