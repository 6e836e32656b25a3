// Why a result is where it is: the words that the model matched, and what made up the score.

import { button, element, quoted, span } from "./dom.js";
import { isSameWord } from "./passage.js";

const SIGNALS = {
  model: "The model's score",
  first_stage: "The keyword score",
  vector: "Closeness in meaning",
  refine: "A larger model's score",
  near_miss: "A code that is not the one asked for",
  memory: "Choices for similar questions",
  repeat: "Choices for this question",
};

export const percent = (share) => `${Math.round(100 * share)}%`;

// The model reads Chinese by the character. Neighbours are joined, to read as they were typed.
function phrases(words) {
  const found = [];
  for (const { query, query_span: [start, end], text_span: at } of words) {
    const last = found.at(-1);
    if (last?.end === start) Object.assign(last, { text: last.text + query, end });
    else if (!(last?.end > start)) found.push({ text: query, end, at });
  }
  return found;
}

function matches({ alignment, unmatched }, reveal) {
  const same = alignment.filter(isSameWord);
  const isFound = (link) => same.some(({ query_span: [start] }) => start === link.query_span[0]);
  // A word's links come strongest first.
  const related = alignment.filter((link, n) => !isFound(link) && alignment[n - 1]?.query_span[0] !== link.query_span[0]);
  const chip = (className, [start], ...text) => Object.assign(button(() => reveal(start), ...text), { className });
  const groups = {
    "Same words": phrases(same).map(({ text, at }) => chip("same", at, quoted("", text))),
    "Related words": related.map((link) => chip("related", link.text_span, quoted("", link.query), " ≈ ", quoted("", link.text))),
    "Not found": phrases(unmatched).map(({ text }) => quoted("missing", text)),
  };
  return Object.entries(groups).flatMap(([name, words]) =>
    words.length ? [element("dt", {}, name), element("dd", { className: "words" }, ...words)] : [],
  );
}

// A place comes from how a result compares with the others, so each signal is shown against their mean.
function signals(own, others) {
  const mean = (name) => others.reduce((sum, parts) => sum + (parts[name] ?? 0), 0) / others.length;
  const leads = (parts) => Object.entries(parts).map(([name, size]) => [name, size - mean(name)]);
  const scale = Math.max(1, ...others.flatMap(leads).map(([, lead]) => Math.abs(lead)));
  return leads(own).flatMap(([name, lead]) => {
    const [way, verdict] = Math.abs(lead) < 0.005 ? ["", "about"] : lead > 0 ? ["up", "above"] : ["down", "below"];
    const [bar, title] = [span("bar"), `It adds ${own[name].toFixed(2)} to the score, in log-odds`];
    bar.style.setProperty("--size", Math.abs(lead) / scale);
    return [
      element("dt", {}, SIGNALS[name] ?? name.replace(/^field:/, "The field ")),
      element("dd", { className: `signal ${way}`, title }, span("", `${verdict} average`), bar),
    ];
  });
}

export function reasons({ explanation, relevance }, everyResult, reveal) {
  const rating = relevance === null ? "No model rated this passage." : `The model rates it ${percent(relevance)} relevant.`;
  if (!explanation) return [element("p", {}, rating, relevance !== null && " It does not show which words it matched.")];
  const explained = everyResult.filter((result) => result.explanation);
  const others = [...new Map(explained.map((result) => [result.rank, result.explanation.parts])).values()];
  const weight = explanation.first_stage_weight;
  const mix = typeof weight === "number" && ` For this question, keywords count for ${percent(weight)} of the order.`;
  return [
    element("dl", {}, ...matches(explanation, reveal), ...(others.length > 1 ? signals(explanation.parts, others) : [])),
    element("p", { className: "quiet" }, rating, mix),
  ];
}
