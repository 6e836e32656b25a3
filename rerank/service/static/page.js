// The search page: what the index holds, the question, and the address that remembers it.

import { byId, element, quoted, writing } from "./dom.js";
import { showReply } from "./results.js";
import { call } from "./service.js";

const SHOWN = 10;
const STAGES = { search: "searching", queue: "waiting", rerank: "re-ranking" };

let latest = null; // aborts the question under way
let isDescribed = false;

// In the fragment, which no server sees or logs: `q`, `folder`, and the id of the chosen `hit`.
const inAddress = (name) => new URLSearchParams(location.hash.slice(1)).get(name) ?? "";
const address = (values) => `#${new URLSearchParams(Object.entries(values).filter(([, value]) => value))}`;
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

function show({ status = [], error = "", hasResults = false }) {
  byId("status").replaceChildren(...status.filter(Boolean));
  Object.assign(byId("error"), { textContent: error, hidden: !error });
  Object.assign(byId("results"), { hidden: !hasResults, ariaBusy: "false" });
  byId("welcome").hidden = hasResults || Boolean(error) || !isDescribed;
}

// A document's title is a path of headings, and a short last one needs the one before it.
function asQuestion(title) {
  const headings = title.split(" > ");
  const last = headings.at(-1);
  return /[?？؟]$/.test(last) || last.split(" ").length > 3 ? last : headings.slice(-2).join(": ");
}

function chooseFolder(folder) {
  const select = byId("folder");
  if (![...select.options].some(({ value }) => value === folder)) select.add(new Option(folder || "All folders", folder));
  Object.assign(select, { value: folder, hidden: select.length < 2 });
}

async function describe() {
  const { index, records, documents, sources, titles, filters } = (await call("describe")).reply;
  const size = counted(records, "passage") + (documents ? ` of ${counted(documents, "document")}` : "");
  const example = (q) => element("li", {}, element("a", { href: address({ q }), ...writing(q) }, q));
  document.title = `${index} · rerank`;
  byId("question").placeholder = `Ask ${index} a question`;
  byId("welcome-title").replaceChildren("Ask ", quoted("name", index), " a question");
  byId("contents").textContent = `This index holds ${size}${sources.length ? `, from ${sources.join(", ")}` : ""}.`;
  byId("examples").replaceChildren(...[...new Set(titles.map(asQuestion))].map(example));
  byId("examples-title").hidden = !titles.length;
  const chosen = byId("folder").value;
  byId("folder").replaceChildren();
  for (const folder of ["", ...(filters.folder ?? []).sort(), chosen]) chooseFolder(folder);
  isDescribed = true;
}

async function followAddress() {
  latest?.abort();
  const { signal } = (latest = new AbortController());
  const [query, folder] = [inAddress("q"), inAddress("folder")];
  byId("question").value = query;
  for (const one of ["", folder]) chooseFolder(one);
  try {
    const described = isDescribed || describe();
    if (query) {
      Promise.resolve(described).catch(() => {}); // the question's own failure says more
      const body = { query, top_n: SHOWN, explain: true, filters: folder ? { folder } : null };
      await ask(body, described, signal);
    } else {
      await described;
      if (!signal.aborted) show({});
      byId("question").focus();
    }
  } catch (error) {
    if (!signal.aborted) show({ error: error.message });
  }
}

async function ask(body, described, signal) {
  byId("status").textContent = "Searching…";
  byId("results").ariaBusy = "true";
  const { reply, timings } = await call("ask", body, signal);
  if (!reply.results.length) await Promise.allSettled([described]); // it has questions to try instead
  if (signal.aborted) return;
  if (!reply.results.length) {
    return show({ status: [`Nothing in ${body.filters ? "this folder" : "the index"} matches those words. Try others.`] });
  }
  show({ status: [asRead(reply), element("span", { className: "timings" }, describeTimings(timings))], hasResults: true });
  const remember = (hit) => history.replaceState(null, "", address({ q: body.query, ...body.filters, hit }));
  showReply(reply, inAddress("hit"), remember);
  // On a phone, the keyboard would cover the answer, and on its side so would the form.
  if (matchMedia("(pointer: coarse)").matches) byId("question").blur();
  (matchMedia("(max-height: 30rem)").matches ? byId("status") : document.body).scrollIntoView();
}

function asRead({ query_used: used, language }) {
  const name = language && language !== "en" && new Intl.DisplayNames("en", { type: "language" }).of(language);
  return element(
    "span",
    { id: "as-read" },
    used && element("span", {}, "Showing results for ", quoted("name", used), ". "),
    name && `Read as ${name}.`,
  );
}

function describeTimings(header) {
  const spent = Object.fromEntries([...header.matchAll(/(\w+);dur=([\d.]+)/g)].map(([, stage, ms]) => [stage, Number(ms)]));
  return Object.keys(STAGES)
    .filter((stage) => stage in spent && (stage !== "queue" || spent.queue >= 1))
    .map((stage) => `${STAGES[stage]} ${spent[stage].toFixed(1)} ms`)
    .join(" · ");
}

function submit() {
  const asked = { q: byId("question").value.trim(), folder: byId("folder").value };
  if (!asked.q) return show({ status: ["Type a question first."] });
  if (asked.q !== inAddress("q") || asked.folder !== inAddress("folder")) history.pushState(null, "", address(asked));
  followAddress();
}

function signIn() {
  isDescribed = false;
  if (byId("question").value.trim()) submit();
  else followAddress();
}

for (const [id, action] of Object.entries({ form: submit, login: signIn })) {
  byId(id).addEventListener("submit", (event) => {
    event.preventDefault();
    action();
  });
}
byId("folder").addEventListener("change", () => byId("question").value.trim() && submit());
byId("change-login").addEventListener("click", () => (byId("login").hidden = !byId("login").hidden));
addEventListener("hashchange", followAddress);
if (!inAddress("q")) byId("question").focus();
followAddress();
