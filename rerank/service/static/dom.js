// Whatever comes from an index or a user goes into a page as text nodes, never as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

export const span = (className, ...children) => element("span", { className }, ...children);
export const button = (onclick, ...children) => element("button", { type: "button", onclick }, ...children);

let language = "en"; // of the question on the page
export const readIn = (code) => (language = code ?? "en");

const count = (text, pattern) => text.match(pattern)?.length ?? 0;

// An index may mix languages, and a browser chooses fonts and voices by `lang`. It would take the
// direction from the first letter, which in Arabic may be that of "Wi-Fi", so the majority decides.
export function writing(text) {
  const isRightToLeft = 2 * count(text, /[\p{sc=Arabic}\p{sc=Hebrew}]/gu) > count(text, /\p{L}/gu);
  const hasHan = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}\p{sc=Hangul}]/u.test(text);
  const expectsHan = ["zh", "ja", "ko"].includes(language);
  const lang = hasHan === expectsHan ? language : hasHan ? "zh" : "";
  return { lang, dir: isRightToLeft ? "rtl" : "ltr" };
}

export const quoted = (className, text) => element("span", { className, ...writing(text) }, text);
