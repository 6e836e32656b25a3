// Whatever comes from the index goes into the page as text nodes, never as markup.

const SHOWN = 10;
const byId = (id) => document.getElementById(id);

let latest = null; // aborts the question under way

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

function requestHeaders() {
  const headers = { "Content-Type": "application/json" };
  const key = byId("key").value.trim();
  const login = byId("authorization").value.trim();
  if (key) headers["X-Rerank-Key"] = key;
  if (/^(ApiKey|Basic|Bearer) /i.test(login)) {
    headers.Authorization = login;
  } else if (login.includes(":")) {
    headers.Authorization = `Basic ${btoa(String.fromCharCode(...new TextEncoder().encode(login)))}`;
  } else if (login) {
    headers.Authorization = `ApiKey ${login}`;
  }
  return headers;
}

async function fetchAnswer(query, signal) {
  const body = JSON.stringify({ query, top_n: SHOWN, explain: true });
  const response = await fetch("ask", { method: "POST", headers: requestHeaders(), body, signal })
    .catch(() => {
      throw new Error("The request did not reach the service. Check that it is running.");
    });
  const answer = await response.json().catch(() => null);
  if (response.status === 401) byId("credentials").open = true;
  if (!response.ok || !answer) {
    throw new Error(answer?.message ?? `The service's reply (${response.status}) cannot be read.`);
  }
  return { answer, timings: response.headers.get("Server-Timing") ?? "" };
}

async function ask() {
  latest?.abort();
  const { signal } = (latest = new AbortController());
  const query = byId("question").value.trim();
  if (!query) return show({ status: "Type a question first." });
  byId("status").textContent = "Searching…";
  byId("results").ariaBusy = "true";
  try {
    const { answer, timings } = await fetchAnswer(query, signal);
    if (signal.aborted) return;
    if (!answer.results.length) {
      return show({ status: "Nothing in the index matches those words. Try others." });
    }
    show({ status: describeTimings(timings), answer });
  } catch (error) {
    if (!signal.aborted) show({ error: error.message });
  }
}

function describeTimings(header) {
  const names = { search: "BM25", queue: "waiting", rerank: "re-ranking" };
  return [...header.matchAll(/(\w+);dur=([\d.]+)/g)]
    .filter(([, stage, ms]) => stage in names && (stage !== "queue" || ms >= 1))
    .sort(([, a], [, b]) => Object.keys(names).indexOf(a) - Object.keys(names).indexOf(b))
    .map(([, stage, ms]) => `${names[stage]} ${Number(ms).toFixed(1)} ms`)
    .join(" · ");
}

function show({ status = "", error = "", answer = null }) {
  byId("status").textContent = status;
  Object.assign(byId("error"), { textContent: error, hidden: !error });
  Object.assign(byId("results"), { hidden: !answer, ariaBusy: "false" });
  byId("notices").replaceChildren(...(answer?.notices ?? []).map((text) => element("li", {}, text)));
  if (!answer) return;
  byId("before").replaceChildren(...answer.first_stage.map(firstStageItem));
  byId("after").replaceChildren(...answer.results.map(rerankedItem));
  choose(answer.results[0]);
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
  return item(hit, hit.rank, [
    span("", hit.relevance === null ? "not scored" : `relevance ${hit.relevance.toFixed(2)}`),
    gain ? span(`move ${way}`, `${arrow} ${way} ${Math.abs(gain)}`) : span("move", "same place"),
  ]);
}

function item(hit, rank, figures) {
  const onclick = (event) => {
    choose(hit);
    // In a narrow window the panel is above the lists. The arrow keys' own clicks stay in them.
    if (event.isTrusted) byId("why").scrollIntoView({ block: "nearest" });
  };
  const button = element(
    "button",
    { type: "button", className: "hit", onclick },
    span("rank", rank),
    hit.title ? quoted("title", hit.title) : null,
    quoted("text", hit.text.slice(0, 400)),
    span("figures", ...figures),
  );
  button.dataset.rank = hit.rank;
  return element("li", {}, button);
}

function choose(hit) {
  for (const button of document.querySelectorAll(".hit")) {
    button.ariaPressed = String(Number(button.dataset.rank) === hit.rank);
  }
  const parts = hit.explanation
    ? explanationParts(hit.explanation)
    : [element("p", { className: "passage" }, hit.text), element("p", {}, "It has no alignment.")];
  byId("explanation").replaceChildren(element("p", { className: "figures" }, `id ${hit.id}`), ...parts);
}

function explanationParts(explanation) {
  const names = { first_stage: "BM25", near_miss: "near miss", refine: "refining model" };
  const shares = Object.entries(explanation.parts).map(([part, x]) => `${names[part] ?? part} ${signed(x)}`);
  const unmatched = listed(explanation.unmatched);
  return [
    passage(explanation),
    explanation.alignment.length ? heatMap(explanation) : null,
    unmatched ? element("p", {}, `No match for: ${unmatched}`) : null,
    element("p", { className: "figures" }, `Score in log-odds: ${shares.join(", ")}`),
  ].filter(Boolean);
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

function passage({ scored_text: text, alignment, window: [first, last] }) {
  const characters = [...text]; // offsets count code points, which a string's indexes do not
  const cut = (start, end) => characters.slice(start, end).join("");
  const unread = (part) => (/[\p{L}\p{N}]/u.test(part) ? span("unread", part) : part);
  const pieces = [first > 200 ? "…" : null, unread(cut(Math.max(0, first - 200), first))];
  let at = first;
  for (const { start, end } of wordsOf(alignment, "text")) {
    const weights = alignment.filter((l) => l.text_span[0] === start).map((l) => l.weight);
    pieces.push(cut(at, start), heated(element("mark", {}, cut(start, end)), Math.max(...weights)));
    at = end;
  }
  pieces.push(cut(at, last), unread(cut(last)));
  return element("p", { className: "passage", lang: langOf(text) }, ...pieces);
}

function heatMap({ alignment }) {
  const columns = wordsOf(alignment, "text");
  const cell = (row, column) => {
    const link = alignment.find(
      (l) => l.query_span[0] === row.start && l.text_span[0] === column.start,
    );
    return link ? heated(element("td", {}, link.weight.toFixed(2)), link.weight) : element("td", {});
  };
  const heads = columns.map(({ word }) => element("th", { scope: "col" }, quoted("", word)));
  const rows = wordsOf(alignment, "query").map((row) =>
    element(
      "tr",
      {},
      element("th", { scope: "row" }, quoted("", row.word)),
      ...columns.map((column) => cell(row, column)),
    ),
  );
  const table = element(
    "table",
    { ariaLabel: "Attention from the question's words to the answer's" },
    element("thead", {}, element("tr", {}, element("th", {}), ...heads)),
    element("tbody", {}, ...rows),
  );
  const legend = element("p", { className: "figures" }, "Where each word of the question looked:");
  return element("div", { className: "map" }, legend, table);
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
