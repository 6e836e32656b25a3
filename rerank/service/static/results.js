// A reply: its answer, the two orders, and the chosen passage.

import { button, byId, element, quoted, readIn, span, writing } from "./dom.js";
import { Passage } from "./passage.js";
import { percent, reasons } from "./reasons.js";

const FOUND_BY = { widening: "found by a looser match of your words", vectors: "found by meaning, not by keywords" };
const LEADS = { true: "Answer", false: "No sure answer. This comes closest", null: "Closest text, by shared words" };
const ENDINGS = { one: "st", two: "nd", few: "rd", other: "th" };
const ordinal = (rank) => rank + ENDINGS[new Intl.PluralRules("en", { type: "ordinal" }).select(rank)];
const narrow = matchMedia("(max-width: 56rem)");
const panel = byId("why");

let shown = null; // the reply, with `all` its results
let onPick = null;

export function showReply(reply, chosenId, picked) {
  const { answer, results, first_stage: before } = reply;
  shown = { ...reply, all: [...results, ...before, ...(answer ? [answer.result] : [])] };
  onPick = picked;
  readIn(reply.language);
  byId("lead").hidden = !answer;
  if (answer) lead(reply);
  // The lead says that the answer is unsure, which is the last notice, and the status gives the spelling.
  const notices = (answer && reply.answered === false ? reply.notices.slice(0, -1) : reply.notices).filter(
    (text) => !(reply.query_used && text.startsWith("Searched for ")),
  );
  byId("notices").replaceChildren(...notices.map((text) => element("li", {}, text)));
  const none = element("li", { className: "quiet" }, "It found nothing.");
  byId("after").replaceChildren(...results.map(rerankedItem));
  byId("before").replaceChildren(...(before.length ? before.map(keywordItem) : [none]));
  choose(shown.all.find(({ id }) => id === chosenId) ?? answer?.result ?? results[0]);
}

function lead({ answer, answered }) {
  const { result, confidence } = answer;
  const chance = confidence !== null && span("confidence", `${percent(Math.max(0, confidence))} likely to be right`);
  const where = button(() => {
    pick(result);
    panel.scrollIntoView({ block: "nearest" });
  }, `From result ${result.rank}`);
  byId("lead").classList.toggle("unsure", !answered);
  byId("lead").replaceChildren(
    element("div", { className: "line" }, element("h2", { id: "lead-title" }, LEADS[answered]), chance),
    element("div", { id: "answer", tabIndex: 0, ...writing(answer.text) }, ...answerBlocks(answer)),
    element("div", { className: "line" }, where, answer.title && quoted("cut", answer.title)),
    source(answer.source, result),
  );
}

// An answer's `text` is plain, so one with rows or code is drawn from its passage.
function answerBlocks({ text, start, end, result }) {
  const own = result.blocks.filter((block) => block.start < end && start < block.end);
  if (!own.some(({ kind }) => kind === "row" || kind === "code")) return [element("p", { className: "plain" }, text)];
  const [first] = text.split("\n");
  const before = [...result.text].slice(0, start).join("").replaceAll("`", "");
  const isLeadIn = own[0].kind === "row" && !own[0].header.includes(first) && before.includes(first);
  const blocks = new Passage({ ...result, explanation: null }).drawn([start, end]);
  return isLeadIn ? [element("p", {}, first), ...blocks] : blocks;
}

// A row's cells and a list's items are on lines of their own.
const snippet = (text) => quoted("text", text.replace(/(?<![:.\s])\s*\n\s*/g, " · "));

function rerankedItem(hit) {
  const gain = hit.first_stage_rank - hit.rank;
  const [way, arrow] = gain > 0 ? ["up", "▲"] : ["down", "▼"];
  const move = gain ? span(`move ${way}`, `${arrow} ${way} from ${ordinal(hit.first_stage_rank)}`) : span("move", "same place");
  const text = hit.id === shown.answer?.id ? shown.answer.text : (hit.answer?.text ?? "");
  return item(hit, hit.rank, snippet(text), hit.found_by in FOUND_BY ? span("found", FOUND_BY[hit.found_by]) : move);
}

function keywordItem(hit) {
  const move = hit.rank === hit.first_stage_rank ? "same place after re-ranking" : `re-ranked to ${ordinal(hit.rank)}`;
  return item(hit, hit.first_stage_rank, !hit.title && snippet(hit.answer?.text ?? ""), span("fate", move));
}

function item(hit, rank, ...details) {
  const node = button(() => pick(hit, node), span("rank", rank), hit.title && quoted("title", hit.title), ...details);
  node.className = "hit";
  node.dataset.rank = hit.rank;
  return element("li", {}, node);
}

function pick(hit, node) {
  const top = node?.getBoundingClientRect().top;
  onPick(hit.id);
  choose(hit, node);
  if (node) scrollBy(0, node.getBoundingClientRect().top - top); // if the panel has left from above it
}

function choose(hit, clicked) {
  for (const node of document.querySelectorAll(".hit")) node.ariaPressed = String(Number(node.dataset.rank) === hit.rank);
  const isAnswer = shown.answer?.id === hit.id;
  const answer = isAnswer ? shown.answer : hit.answer;
  const passage = new Passage(hit, answer);
  const title = passage.title ? passage.heading() : [hit.title];
  const text = element("div", { className: "passage", tabIndex: 0, ...writing(hit.text) }, ...passage.drawn());
  // Not scrollIntoView, which would move the page as well.
  const reveal = (node) => {
    if (!text.contains(node)) return;
    text.scrollTop += node.getBoundingClientRect().top - text.getBoundingClientRect().top - text.clientHeight / 4;
  };
  const why = reasons(hit, shown.all, (start) => reveal(text.querySelector(`mark[data-start="${start}"]`)));
  const key = answer && element("small", {}, "its best part is ", span("underlined", "underlined"));
  panel.replaceChildren(
    element("div", { className: "origin" }, element("h2", writing(hit.title), ...title), source(hit.source, hit)),
    element("div", { className: "reasons" }, element("h3", {}, `Why it is ${ordinal(hit.rank)}`), ...why),
    element("h3", {}, "The passage ", key),
    text,
  );
  placePanel(clicked);
  reveal(text.querySelector(".answer") ?? text.querySelector("mark"));
}

// On a narrow screen it opens under the chosen result.
function placePanel(chosen = document.querySelector('.hit[aria-pressed="true"]')) {
  if (narrow.matches) (chosen ?? byId("lead")).after(panel);
  else byId("results").append(panel);
}

// A served page cannot open a file, so every source can be copied too.
function source(place, { metadata: { document: name } }) {
  if (!place) return "";
  const isLink = /^https?:\/\//i.test(place);
  // A file is named as in its indexed folder. If the line is too long, its folders are what is cut.
  const short = isLink ? place.replace(/^\w+:\/\//, "") : place.slice(Math.max(0, name ? place.lastIndexOf(name) : 0));
  const [, folders, file] = short.match(/^([^#]*\/(?=[^#]))?([^]*)$/);
  const link = isLink ? { href: place, target: "_blank", rel: "noreferrer" } : {};
  const text = element(isLink ? "a" : "span", { className: "place", title: place, ...link }, span("cut", folders), span("file", file));
  const copy = button(async () => {
    // Only a page on HTTPS or localhost has a clipboard.
    if (await navigator.clipboard?.writeText(place).then(() => true, () => false)) copy.textContent = "Copied";
    else prompt("Copy the source:", place);
  }, "Copy");
  copy.ariaLabel = "Copy the source";
  return element("div", { className: "line source" }, text, copy);
}

function moveWithArrows(event) {
  const step = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  const next = step && event.target.matches(".hit") && event.target.parentElement[step]?.firstElementChild;
  if (!next) return;
  event.preventDefault();
  next.focus();
  next.click();
}

byId("results").addEventListener("keydown", moveWithArrows);
narrow.addEventListener("change", () => placePanel());
