// Whatever comes from an index or a user goes into a page as text nodes, never as markup.

export const byId = (id) => document.getElementById(id);

export function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.filter((child) => child || child === 0));
  return node;
}

export const span = (className, ...children) => element("span", { className }, ...children);
export const button = (onclick, ...children) => element("button", { type: "button", onclick }, ...children);
