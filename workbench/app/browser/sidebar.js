// The Label page's sidebar: the rule induced from the latest label, coverage, and quick questions.

import { applyPartColor, createButton, createElement, createNameView, createSection, setChildren } from "./dom.js";
import { formatCount, formatNumber, formatPercent } from "./formatting.js";
import { RulePreview } from "./rule_preview.js";

/** Renders `view` and `ruleView`. `recordAnswer(answer, restore)` saves an undoable answer. */
export class Sidebar {
  questions = [];

  constructor(page, recordAnswer) {
    this.parts = page.parts;
    this.rulePreview = new RulePreview(page, recordAnswer);
    this.recordAnswer = recordAnswer;
    this.coverageView = createElement("section", "wb-card wb-coverage");
    this.questionsView = createElement("section", "wb-card wb-quick");
    this.ruleView = createElement("section", "wb-card wb-learned");
    this.view = createElement("aside", "wb-side", this.coverageView, this.questionsView);
  }

  showFollowUp(response, latestLabel, isNew) {
    const isNewRound = latestLabel !== this.latestLabel;
    this.latestLabel = latestLabel;
    this.showRule(response.rule, response.sentence);
    // Questions stay put while someone is working through them.
    if (this.questions.length && (!isNewRound || performance.now() - this.answeredAt < 2000)) return;
    this.questions = response.questions.filter(isNew);
    this.showQuestions();
  }

  handleKey({ key, ctrlKey, metaKey }) {
    if (key.toLowerCase() === "a" && !ctrlKey && !metaKey) {
      this.rulePreview.previewOrApply();
      return true;
    }
    const [first] = this.questions;
    if (!first) return false;
    if (key.toLowerCase() === "y" && (first.spans || first.part)) this.submitAnswer(first, true);
    else if (key.toLowerCase() === "n") this.submitAnswer(first, false);
    else return false;
    return true;
  }

  /** For a word, "no" means that it depends. */
  submitAnswer(question, isYes, part = question.part) {
    const { text, spans } = question;
    this.answeredAt = performance.now();
    this.questions = this.questions.filter((other) => other !== question);
    this.showQuestions();
    const answer = spans
      ? { type: "check", text, spans, correct: isYes }
      : { type: "word", text, part: isYes ? part : null };
    this.recordAnswer(answer, () => {
      this.questions.unshift(question);
      this.showQuestions();
    });
  }

  showCoverage({ coverage, labels, names }) {
    if (labels !== this.labels) this.coverageBefore = this.coverage;
    Object.assign(this, { coverage, labels });
    const gain = Math.round(100 * coverage) - Math.round(100 * (this.coverageBefore ?? coverage));
    const change = createElement("span", gain > 0 ? "wb-gain" : "", `${gain > 0 ? "+" : ""}${gain}`);
    const bar = createElement("progress", "");
    bar.value = coverage;
    setChildren(
      this.coverageView,
      createElement("p", "wb-eyebrow", "Parsed with confidence"),
      createElement("div", "wb-row", createElement("strong", "", formatPercent(coverage)), gain && change),
      bar,
      createElement("p", "wb-remark", `${formatCount(names, "name")} · ${formatNumber(labels)} labelled`),
    );
  }

  showRule(rule, sentence) {
    this.rulePreview.setRule(this.latestLabel ? rule : null);
    if (!this.latestLabel) return setChildren(this.ruleView);
    setChildren(
      this.ruleView,
      createElement("p", "wb-eyebrow", "What your last label taught"),
      createNameView(this.latestLabel, this.parts),
      rule
        ? createElement("p", "wb-remark", sentence)
        : createElement("p", "wb-remark", "No rule came of it yet. The model has learned from it."),
      this.rulePreview.view,
    );
  }

  showQuestions() {
    const rows = this.questions.map((question, index) => {
      const [yesKey, noKey] = index ? [] : ["Y", "N"];
      return question.spans
        ? this.renderCheck(question, yesKey, noKey)
        : this.renderWordQuestion(question, yesKey, noKey);
    });
    setChildren(this.questionsView, ...createSection("Quick questions · optional", rows));
  }

  renderCheck(check, yesKey, noKey) {
    const answerButtons = [
      createButton("Right", yesKey, () => this.submitAnswer(check, true)),
      createButton("Wrong", noKey, () => this.submitAnswer(check, false)),
    ];
    return createElement(
      "div",
      "wb-ask",
      createNameView(check, this.parts),
      createElement("div", "wb-row", ...answerButtons),
    );
  }

  renderWordQuestion(word, yesKey, noKey) {
    const prompt = word.part ? "other…" : "choose…";
    const options = [prompt, ...this.parts.map(({ name }) => name)];
    const partSelect = createElement("select", "wb-button", ...options.map((name) => new Option(name)));
    partSelect.ariaLabel = `Usual part of ${word.text}`;
    partSelect.onchange = () => this.submitAnswer(word, true, partSelect.value);
    const guessButton = word.part && createButton(word.part, yesKey, () => this.submitAnswer(word, true), "wb-choice");
    const questionView = createElement("div", "", createElement("bdi", "wb-asked", word.text), " is usually…");
    questionView.append(createElement("p", "wb-remark", `In ${formatCount(word.names, "name")}, such as `));
    questionView.lastChild.append(createElement("bdi", "", word.examples[0]));
    const dependsButton = createButton("It depends", noKey, () => this.submitAnswer(word, false));
    const answerButtons = createElement(
      "div",
      "wb-row",
      guessButton && applyPartColor(guessButton, this.parts, word.part),
      dependsButton,
      partSelect,
    );
    return createElement("div", "wb-ask", questionView, answerButtons);
  }
}
