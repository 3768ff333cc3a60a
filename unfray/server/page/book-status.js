// What stays in view above the message box: the writer's last word, its progress, Undo and Go on.

import { askToInsert, askToUndo } from "./book-dialogs.js";
import { approve, reviewOf } from "./book-outline.js";
import { nameOf, sectionLink } from "./book-tabs.js";
import { $, h, iconButton, sync } from "./dom.js";
import { readDraft, writeDraft } from "./drafts.js";
import { errorCard, Failure } from "./errors.js";
import { randomId } from "./thread.js";
import { waitingItem } from "./waiting.js";
import { t } from "./words.js";

const button = (name, label, onclick, more) => h(name, { type: "button", onclick, ...more }, label);

export function drawStatus(thread) {
  const { data, said } = thread.book;
  const answers = () => h("div.buttons", {}, answerButtons(thread, said.answers));
  const isAsked = !thread.running && said.answers.length;
  const items = data
    ? [newsItem(thread), thread.running && workItem(thread), progressItem(thread)]
    : [isAsked && { key: "answers", from: [thread, String(said.answers)], make: answers }];
  const hadFocus = $("book-status").contains(document.activeElement);
  sync($("book-status"), items);
  if (hadFocus && document.activeElement === document.body) $("scroller").focus();
}

function say(thread, text) {
  const id = randomId();
  thread.send({ messages: [{ id, role: "user", content: text }] }, { id, type: "human", content: text });
}

const answerButtons = (thread, answers, labels = answers) =>
  answers.map((answer, at) => button("button", labels[at], () => say(thread, answer)));

/** Why the last run failed, or what the writer asks, or else what it understood. */
function newsItem(thread) {
  const { data, said } = thread.book;
  const [key, runId] = [`${thread.id}/book/dismissed`, thread.run?.run_id ?? ""];
  if (readDraft(key) === runId) return null;
  const dismiss = () =>
    iconButton("close", t("close"), () => {
      writeDraft(key, runId);
      drawStatus(thread);
    });
  const item = (name, from, make) => ({ key: name, from: [thread, runId, ...from], make });
  const card = (body, buttons) => {
    const told = h("div.told-by-writer", { role: "group", "aria-label": t("book.news"), tabindex: 0 }, body);
    return h("div.news", {}, told, dismiss(), buttons.length && h("div.buttons", {}, buttons));
  };
  const complaint = reviewOf(thread)?.value?.error;
  const failure = thread.failure ?? (complaint && !thread.running && new Failure("bad_answer", String(complaint)));
  if (failure) return item("failure", [failure.detail], () => errorCard(failure, dismiss()));
  if (!thread.running && data.affected.length) {
    const row = ({ chapter, fact }) => h("li", {}, sectionLink(thread, chapter), " ", fact);
    const body = () => [h("p", {}, t("book.affected")), h("ul", {}, data.affected.map(row))];
    const labels = [t("book.revise"), t("book.leave")];
    return item("affected", [], () => card(body(), answerButtons(thread, said.answers, labels)));
  }
  if (!thread.running && said.reply) {
    const make = () => card(h("p.plain", {}, said.reply), answerButtons(thread, said.answers));
    return item("reply", [said.reply], make);
  }
  const understood = !(thread.running && data.next_step === "understand") && said.understood;
  const isCutOff = thread.cutOff && (thread.stopped || thread.unfinished); // refused input leaves nothing to go on with
  const ending = isCutOff && !reviewOf(thread) && t(thread.stopped ? "interrupted" : "unfinished");
  const text = ending || (understood && t("book.understood", understood));
  return text && item("understood", [text], () => h("div.news.brief-news", {}, h("p.remark", {}, text), dismiss()));
}

/** What it is doing now, and why that takes its time. */
function workItem(thread) {
  const { sections, ledger, next_step: step, is_manuscript: isManuscript } = thread.book.data;
  const due = sections.findLast((section) => thread.book.draftOf(section) !== null);
  const [noted, written] = [Object.keys(ledger).length, sections.filter(({ digest }) => digest).length];
  const steps = {
    understand: () => t("book.step.understand"),
    outline: () => t("book.step.outline"),
    ledger: () => t(isManuscript ? "book.step.manuscript" : "book.step.ledger", noted + 1, written),
    compare: () => t("book.step.compare"),
  };
  const text = due ? t("book.step.write", nameOf(thread, due.key)) : (steps[step]?.() ?? "");
  const make = () => (due ? sectionLink(thread, due.key, text) : h("span", {}, text));
  return {
    key: "work",
    from: [{}],
    make: () => h("div.work"),
    update: (node) => sync(node, [{ key: "step", from: [thread, text], make }, waitingItem(thread)]),
  };
}

function progressItem(thread) {
  const { data } = thread.book;
  const written = data.sections.filter(({ digest }) => digest);
  const open = new Set(data.sections.filter(({ digest }) => !digest).map(({ chapter }) => chapter));
  const done = new Set(written.map(({ chapter }) => chapter).filter((chapter) => !open.has(chapter))).size;
  const figures = [data.chapters && t("book.chaptersDone", done, data.chapters), t("book.total", data.length, data.target)];
  const [value, max] = [written.length, Math.max(1, data.chapters, data.sections.length)];
  const meter = () => [
    h("p", {}, figures.map((figure) => figure && h("span", {}, figure))),
    h("progress", { value, max, "aria-label": t("book.progress") }),
  ];
  const [label, disabled] = [wayOn(thread).label, thread.running];
  const undo = () => button("button", t("book.undo"), () => askToUndo(thread), { disabled });
  const goOn = () => button("button.primary", label, () => wayOn(thread).act(), { disabled });
  return {
    key: "progress",
    from: [{}],
    make: () => h("div.book-progress"),
    update: (node) =>
      sync(node, [
        { key: "meter", from: [...figures, value, max], make: () => h("div.meter", {}, meter()) },
        data.undo.length && { key: "undo", from: [thread, disabled], make: undo },
        { key: "goOn", from: [thread, label, disabled], make: goOn },
      ]),
  };
}

function wayOn(thread) {
  const { sections, is_complete: isComplete, is_manuscript: isManuscript } = thread.book.data;
  if (reviewOf(thread)) return { label: t("goOn"), act: () => approve(thread) };
  if (thread.unfinished || thread.running) return { label: t("goOn"), act: () => thread.send({}) };
  if (!isComplete) return { label: t("goOn"), act: () => thread.send({ go_on: true }) };
  const last = sections.findLast(({ chapter }) => isManuscript || /^\d/.test(chapter)) ?? sections.at(-1);
  return { label: t("book.addChapter"), act: () => askToInsert(thread, last.chapter) };
}
