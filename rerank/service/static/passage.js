// A result's text as paragraphs, tables and code, with the answer and the matched words marked.
// The service says where the blocks are. Its offsets count code points, which a string's indexes do not.

import { element, span, writing } from "./dom.js";

const length = (text) => [...text].length;
const folded = (word) => word.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

// The model shares its attention among a word's repeats, so a link's weight does not tell this.
export const isSameWord = (link) => folded(link.query) === folded(link.text);

export class Passage {
  constructor({ title, text, metadata, blocks, explanation }, answer = null) {
    // What the model read may begin with the title. If escapes were undone in it, its offsets are of no use.
    const fits = explanation && [0, length(title) + 1].includes(length(explanation.scored_text) - length(text));
    const { scored_text: scored = text, alignment = [] } = fits ? explanation : {};
    this.title = length(scored) - length(text);
    this.stored = [...(this.title ? `${title} ` : ""), ...text];
    // A record's HTML is shown without its tags. A tag that is left in a document's passage is what it is about.
    this.prose = metadata.document ? this.stored : [...scored];
    this.links = alignment;
    this.answer = answer ? this.#shifted(answer) : [0, 0];
    this.blocks = blocks.map((block) => ({ ...block, range: this.#shifted(block) }));
  }

  heading() {
    return this.#marked([0, this.title], this.stored);
  }

  // Returns the elements of the blocks that lie in this range.
  drawn([from, to] = [0, Infinity]) {
    const nodes = [];
    let table = null;
    this.blocks.forEach((block, n) => {
      const [start, end] = block.range;
      if (end <= from || start >= to) return;
      const own = [Math.max(start, from), Math.min(end, to)];
      const before = this.blocks[n - 1];
      const gap = [before?.range[1] ?? this.title, start];
      if (block.kind !== "row") {
        table = null;
        return nodes.push(block.kind === "code" ? this.#code(own) : this.#paragraph(block.kind, own, gap));
      }
      if (!table || /\n\s*\n/.test(this.#text(gap))) {
        table = element("table", writing(this.#text(block.range)), block.header && this.#header(block));
        nodes.push(element("div", { className: "scrolls" }, table));
      }
      table.append(this.#row("td", block.range));
    });
    return nodes;
  }

  #shifted({ start, end }) {
    return [this.title + start, this.title + end];
  }

  #text([start, end]) {
    return this.stored.slice(start, end).join("");
  }

  // Yields each match in a range, with its own range.
  *#matches(pattern, range) {
    const text = this.#text(range);
    let [offset, at] = [range[0], 0];
    for (const match of text.matchAll(pattern)) {
      offset += length(text.slice(at, match.index));
      at = match.index;
      yield [match, offset, offset + length(match[0])];
    }
  }

  #paragraph(kind, range, gap) {
    const node = element("p", { className: kind, ...writing(this.#text(range)) });
    const [marker] = this.#text(range).match({ heading: /^#+\s+/, item: /^[-*+•]\s+/ }[kind] ?? /^/) ?? [""];
    node.append(kind === "item" && marker ? "• " : "", ...this.#inline([range[0] + marker.length, range[1]]));
    if (kind === "item") node.style.setProperty("--depth", this.#text(gap).split("\n").at(-1).length / 2);
    return node;
  }

  #code([start, end]) {
    const [, opening, closing] = this.#text([start, end]).match(/^([`~]{3,}.*\n)?[^]*?(\n[ \t]*[`~]{3,}\s*)?$/);
    const inner = [start + length(opening ?? ""), end - length(closing ?? "")];
    return element("pre", { dir: "ltr" }, ...this.#marked(inner, this.stored));
  }

  #header({ header, range: [row] }) {
    const before = this.#text([0, row]);
    const start = length(before.slice(0, before.lastIndexOf(header)));
    return this.#row("th", [start, start + length(header)]);
  }

  #row(tag, [start, end]) {
    const pipes = [...this.#matches(/(?<!\\)\|/g, [start, end])].map(([, at]) => at);
    const edges = [start - 1, ...pipes, end].slice(pipes[0] === start ? 1 : 0, pipes.at(-1) === end - 1 ? -1 : undefined);
    const cells = edges.slice(1).map((edge, n) => element(tag, {}, ...this.#inline([edges[n] + 1, edge])));
    const texts = cells.map((cell) => document.createTreeWalker(cell, NodeFilter.SHOW_TEXT));
    for (const walker of texts) {
      while (walker.nextNode()) walker.currentNode.data = walker.currentNode.data.replaceAll("\\|", "|");
    }
    return element("tr", {}, ...cells);
  }

  #inline([start, end]) {
    const nodes = [];
    for (const [[, ticks], from, to] of this.#matches(/(`+)[^`\n]+\1/g, [start, end])) {
      const code = this.#marked([from + ticks.length, to - ticks.length], this.stored);
      nodes.push(...this.#marked([start, from]), element("code", { dir: "ltr" }, ...code));
      start = to;
    }
    return [...nodes, ...this.#marked([start, end])];
  }

  #marked([start, end], characters = this.prose) {
    const cuts = [...this.answer, ...this.links.flatMap((link) => link.text_span)];
    const edges = [...new Set([start, ...cuts.filter((at) => start < at && at < end), end])].sort((a, b) => a - b);
    return edges.slice(1).map((edge, n) => {
      const at = edges[n];
      const links = this.links.filter(({ text_span: [first, last] }) => first <= at && at < last);
      let node = characters.slice(at, edge).join("");
      if (links.length) {
        node = element("mark", { className: links.some(isSameWord) ? "same" : "related" }, node);
        node.dataset.start = at;
      }
      return this.answer[0] <= at && at < this.answer[1] ? span("answer", node) : node;
    });
  }
}
