// Whatever comes from the index goes into the page as text nodes, never as markup.

const SHOWN = 10;
const PATIENCE_SECONDS = 20;
const WELCOME = document.getElementById("status").textContent;
const FOUND_BY = { widening: "wider search", vectors: "by meaning" };
const byId = (id) => document.getElementById(id);

let latest = null; // aborts the question under way
let shown = null; // the reply on the page

function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child !== null));
  return node;
}

const span = (className, ...children) => element("span", { className }, ...children);
// Without a `lang`, a browser may draw Chinese in a Japanese font, and read it aloud as English.
const langOf = (text) => (/\p{Script=Han}/u.test(text) ? "zh" : "en");
const quoted = (className, text) => element("span", { className, lang: langOf(text) }, text);
const signed = (number) => (number < 0 ? "−" : "+") + Math.abs(number).toFixed(2);

function heated(node, weight) {
  node.style.setProperty("--weight", `${Math.round(20 + 80 * Math.min(1, weight))}%`);
  return node;
}

function inBox(id, fault) {
  byId("credentials").open = true;
  byId(id).focus();
  return new Error(`The box “${byId(id).labels[0].textContent.trim()}” ${fault}`);
}

function requestHeaders() {
  const headers = { "Content-Type": "application/json" };
  const key = byId("key").value.trim();
  const login = byId("authorization").value.trim();
  const isPassword = login.includes(":") && !/^(ApiKey|Basic|Bearer) /i.test(login);
  for (const [id, value] of [["key", key], ["authorization", isPassword ? "" : login]]) {
    const [odd] = value.match(/[^ -~]/u) ?? [];
    if (odd) throw inBox(id, `holds ${odd}, which no key does. Paste it again as plain text.`);
  }
  if (key) headers["X-Rerank-Key"] = key;
  if (isPassword) {
    headers.Authorization = `Basic ${btoa(String.fromCharCode(...new TextEncoder().encode(login)))}`;
  } else if (login) {
    headers.Authorization = /^(ApiKey|Basic|Bearer) /i.test(login) ? login : `ApiKey ${login}`;
  }
  return headers;
}

async function fetchReply(query, signal) {
  const body = JSON.stringify({ query, top_n: SHOWN, explain: true });
  const late = AbortSignal.timeout(1000 * PATIENCE_SECONDS);
  const request = { method: "POST", headers: requestHeaders(), body, signal: AbortSignal.any([signal, late]) };
  const response = await fetch("ask", request).catch(() => null);
  const reply = await response?.json().catch(() => null);
  if (late.aborted) {
    throw new Error(`The service did not answer in ${PATIENCE_SECONDS} seconds. Check its load, and ask again.`);
  }
  if (!response) throw new Error("The request did not reach the service. Check that it is running.");
  if (response.status === 401) {
    const id = reply?.message?.startsWith("Elasticsearch") ? "authorization" : "key";
    throw inBox(id, byId(id).value.trim() ? "was not accepted. Check it." : "is empty. Fill it in.");
  }
  if (!response.ok || !reply) {
    throw new Error(reply?.message ?? `The service's reply (${response.status}) cannot be read.`);
  }
  return { reply, timings: response.headers.get("Server-Timing") ?? "" };
}

// In the fragment, which no server sees or logs: `q` is the question, and `hit` the chosen one's id.
const inAddress = (name) => new URLSearchParams(location.hash.slice(1)).get(name);
const questionInAddress = () => inAddress("q") ?? "";
const address = (values) => `#${new URLSearchParams(values)}`;

function askFromAddress() {
  byId("question").value = questionInAddress();
  if (questionInAddress()) return ask();
  latest?.abort();
  show({ status: WELCOME });
}

async function ask() {
  latest?.abort();
  const { signal } = (latest = new AbortController());
  const query = byId("question").value.trim();
  if (!query) return show({ status: "Type a question first." });
  if (query !== questionInAddress()) history.pushState(null, "", address({ q: query }));
  byId("status").textContent = "Searching…";
  byId("results").ariaBusy = "true";
  try {
    const { reply, timings } = await fetchReply(query, signal);
    if (signal.aborted) return;
    if (!reply.results.length) {
      return show({ status: "Nothing in the index matches those words. Try others." });
    }
    show({ status: describeTimings(timings), reply });
  } catch (error) {
    if (!signal.aborted) show({ error: error.message });
  }
}

function describeTimings(header) {
  const names = { search: "searching", queue: "waiting", rerank: "re-ranking" };
  return [...header.matchAll(/(\w+);dur=([\d.]+)/g)]
    .filter(([, stage, ms]) => stage in names && (stage !== "queue" || ms >= 1))
    .sort(([, a], [, b]) => Object.keys(names).indexOf(a) - Object.keys(names).indexOf(b))
    .map(([, stage, ms]) => `${names[stage]} ${Number(ms).toFixed(1)} ms`)
    .join(" · ");
}

function show({ status = "", error = "", reply = null }) {
  shown = reply;
  byId("status").textContent = status;
  Object.assign(byId("error"), { textContent: error, hidden: !error });
  Object.assign(byId("results"), { hidden: !reply, ariaBusy: "false" });
  byId("legend").hidden = !reply;
  byId("lead").hidden = !reply?.answer;
  // When the answer is unsure, the last notice says so, and so does the lead.
  const notices = reply?.answer && reply.answered === false ? reply.notices.slice(0, -1) : reply?.notices;
  byId("notices").replaceChildren(...(notices ?? []).map((text) => element("li", {}, text)));
  if (!reply) return;
  if (reply.answer) lead(reply);
  const none = element("li", { className: "figures" }, "It found nothing.");
  byId("before").replaceChildren(...(reply.first_stage.length ? reply.first_stage.map(firstStageItem) : [none]));
  byId("after").replaceChildren(...reply.results.map(rerankedItem));
  const withId = (id) => [...reply.results, ...reply.first_stage].find((hit) => hit.id === id);
  const remembered = withId(inAddress("hit"));
  choose(remembered ?? withId(reply.answer?.id) ?? reply.results[0]);
  if (remembered) {
    byId("results").querySelector(`[data-rank="${remembered.rank}"]`).scrollIntoView({ block: "nearest" });
  } else if (matchMedia("(max-width: 56rem), (max-height: 30rem)").matches) {
    byId(reply.answer ? "lead" : "results").scrollIntoView(); // the form would leave no room for a hit
  }
}

function lead({ answer, answered, results }) {
  const titles = { true: "Answer", false: "Not sure. This comes closest", null: "Closest text, by shared words" };
  const hit = results.find(({ id }) => id === answer.id);
  const where = hit && element("button", { type: "button", onclick: () => pick(hit) }, `Result ${hit.rank}`);
  const sure = answer.confidence === null ? null : span("", `confidence ${Math.round(100 * answer.confidence)}%`);
  byId("lead").className = answered ? "" : "unsure";
  byId("lead").replaceChildren(
    element("h2", { id: "lead-title" }, titles[answered]),
    element("p", { id: "answer", lang: langOf(answer.text), tabIndex: 0 }, answer.text),
    element("p", { className: "figures" }, sure, where ?? null, answer.title ? quoted("", answer.title) : null),
    source(answer.source),
  );
}

function firstStageItem(hit) {
  return item(hit, hit.first_stage_rank, [
    span("", `score ${hit.first_stage_score.toFixed(2)}`),
    hit.rank === hit.first_stage_rank ? null : span("", `now ${hit.rank}`),
  ]);
}

function rerankedItem(hit) {
  const gain = hit.first_stage_rank - hit.rank;
  const [arrow, way] = gain > 0 ? ["▲", "up"] : ["▼", "down"];
  const move = gain ? span(`move ${way}`, `${arrow} ${way} ${Math.abs(gain)}`) : span("move", "same place");
  return item(hit, hit.rank, [
    span("score", `score ${hit.score.toFixed(2)}`),
    span("", hit.relevance === null ? "not scored" : `relevance ${hit.relevance.toFixed(2)}`),
    hit.found_by in FOUND_BY ? span("found", FOUND_BY[hit.found_by]) : move,
  ]);
}

function item(hit, rank, figures) {
  const button = element(
    "button",
    { type: "button", className: "hit", onclick: () => pick(hit) },
    span("rank", rank),
    hit.title ? quoted("title", hit.title) : null,
    quoted("text", hit.answer?.text ?? ""),
    span("figures", ...figures),
  );
  button.dataset.rank = hit.rank;
  return element("li", {}, button);
}

function pick(hit) {
  history.replaceState(null, "", address({ q: shown.query, hit: hit.id }));
  choose(hit);
}

function choose(hit) {
  for (const button of document.querySelectorAll(".hit")) {
    button.ariaPressed = String(Number(button.dataset.rank) === hit.rank);
  }
  const { explanation } = hit;
  const [heading, text] = passage(hit, shown.answer?.id === hit.id ? shown.answer : hit.answer);
  const details = explanation ? reasons(explanation, text) : [element("p", {}, "This model does not show which words it matched.")];
  byId("explanation").replaceChildren(
    element("div", { className: "origin", lang: langOf(heading.textContent) }, heading, source(placeOf(hit))),
    text,
    element("div", { className: "reasons" }, ...details.filter(Boolean)),
  );
  reveal(text, text.querySelector(".answer") ?? text.querySelector("mark"));
}

// Not scrollIntoView, which would move the page as well.
function reveal(box, node) {
  if (node) box.scrollTop = node.offsetTop - box.clientHeight / 3;
}

// A browser opens no file: link from a served page, so every source can be copied too.
function source(place) {
  if (!place) return span("");
  const link = /^https?:\/\//i.test(place) && element("a", { href: place, target: "_blank", rel: "noreferrer" }, place);
  const text = link || span("", place);
  const button = element("button", { type: "button", ariaLabel: "Copy the source" }, "Copy");
  button.onclick = async () => {
    getSelection().selectAllChildren(text);
    // Only a page on HTTPS or localhost has a clipboard.
    const copied = await navigator.clipboard?.writeText(place).then(() => true, () => false);
    button.textContent = copied ? "Copied" : "Selected";
  };
  return span("source", button, text);
}

function placeOf({ id, metadata }) {
  const given = ["url", "link", "source", "document"].map((key) => metadata[key]);
  return given.find((value) => value && typeof value === "string") ?? `id ${id}`;
}

function reasons(explanation, text) {
  const names = { first_stage: "keyword search", vector: "meaning", near_miss: "another code", refine: "refining model" };
  const shares = Object.entries(explanation.parts).map(([part, x]) => `${names[part] ?? part} ${signed(x)}`);
  const unmatched = listed(explanation.unmatched);
  return [
    explanation.alignment.length ? matches(explanation, text) : null,
    unmatched ? element("p", {}, `No match for: ${unmatched}`) : null,
    element("p", { className: "figures" }, `What raised (+) or lowered (−) the score: ${shares.join(", ")}`),
  ];
}

// The model reads Chinese by the character. Neighbours are joined, to read as they were typed.
function listed(words) {
  const touches = (n) => words[n - 1].query_span[1] === words[n].query_span[0];
  return words.map(({ query }, n) => (n && !touches(n) ? `, ${query}` : query)).join("");
}

// The distinct words at one end of the links, in reading order.
function wordsOf(links, side) {
  const words = new Map(links.map((link) => [link[`${side}_span`][0], link]));
  return [...words.keys()].sort((a, b) => a - b).map((start) => ({
    start,
    end: words.get(start)[`${side}_span`][1],
    word: words.get(start)[side],
  }));
}

function passage({ explanation, text: own }, answer) {
  const { scored_text: text = own, alignment = [] } = explanation ?? {};
  const characters = [...text]; // offsets count code points, which a string's indexes do not
  const [first, last] = explanation?.window ?? [0, characters.length];
  const title = characters.length - [...own].length;
  const [from, to] = answer ? [title + answer.start, title + answer.end] : [0, 0];
  const words = new Map(wordsOf(alignment, "text").map((word) => [word.start, word]));
  const cuts = [0, title, first, last, from, to, characters.length, ...alignment.flatMap((l) => l.text_span)];
  const edges = [...new Set(cuts)].sort((a, b) => a - b);
  const box = element("p", { className: "passage", lang: langOf(text), tabIndex: 0 });
  const [heading, best] = [span("heading"), span("answer")];
  edges.slice(0, -1).forEach((start, n) => {
    // Tags were blanked out to keep the offsets, and must not show as gaps.
    let piece = characters.slice(start, edges[n + 1]).join("").replace(/(?<=\S|^) {2,}/g, " ");
    if (words.has(start)) {
      const weights = alignment.filter((l) => l.text_span[0] === start).map((l) => l.weight);
      piece = heated(element("mark", {}, piece), Math.max(...weights));
      piece.dataset.start = start;
    } else if ((start < first || start >= last) && /[\p{L}\p{N}]/u.test(piece)) {
      piece = span("unread", piece);
    }
    const part = start < title ? heading : start >= from && start < to ? best : null;
    part?.append(piece);
    if (part !== heading) box.append(part ?? piece);
  });
  return [heading, box];
}

function matches({ alignment }, text) {
  const match = ({ text: word, text_span: [start], weight }) => {
    const onclick = () => reveal(text, text.querySelector(`mark[data-start="${start}"]`));
    const button = element("button", { type: "button", onclick }, quoted("", word), ` ${weight.toFixed(2)}`);
    return heated(button, weight);
  };
  const rows = wordsOf(alignment, "query").map(({ word, start }) =>
    element(
      "tr",
      {},
      element("th", { scope: "row" }, quoted("", word)),
      element("td", {}, ...alignment.filter((link) => link.query_span[0] === start).map(match)),
    ),
  );
  const caption = element("caption", {}, "Each word of the question, with its best matches");
  return element("table", {}, caption, element("tbody", {}, ...rows));
}

function moveWithArrows(event) {
  const step = { ArrowDown: "nextElementSibling", ArrowUp: "previousElementSibling" }[event.key];
  const button = step && event.target.closest("li")?.[step]?.firstElementChild;
  if (!button) return;
  event.preventDefault();
  button.focus();
  button.click();
}

byId("results").addEventListener("keydown", moveWithArrows);
byId("form").addEventListener("submit", (event) => {
  event.preventDefault();
  ask();
});
addEventListener("hashchange", askFromAddress);
if (questionInAddress()) askFromAddress();
