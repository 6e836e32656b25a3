// The API's reference, drawn from the service's own OpenAPI document.

import { byId, element, span } from "./dom.js";

// Backticks in a description mark code.
const prose = (text = "") => text.split("`").map((part, n) => (n % 2 ? element("code", {}, part) : part));

function typeOf({ anyOf, items, type = "object", enum: values, minimum, maximum }) {
  if (anyOf) return anyOf.filter((one) => one.type !== "null").map(typeOf).join(" or ");
  if (values) return values.map((value) => JSON.stringify(value)).join(", ");
  if (items) return `list of ${typeOf(items)}`;
  if (minimum === undefined) return type;
  return maximum === undefined ? `${type}, from ${minimum}` : `${type}, ${minimum} to ${maximum}`;
}

function fields(caption, rows) {
  if (!rows.length) return null;
  const row = ({ name, required, schema = {}, description = schema.description }) =>
    element(
      "tr",
      {},
      element("th", { scope: "row" }, element("code", {}, name)),
      element("td", {}, typeOf(schema)),
      element("td", {}, required ? "required" : JSON.stringify(schema.default ?? undefined)),
      element("td", {}, ...prose(description)),
    );
  const head = [caption, "Type", "Default", "Meaning"].map((name) => element("th", { scope: "col" }, name));
  return element("div", { className: "scrolls" }, element("table", {}, element("tr", {}, ...head), ...rows.map(row)));
}

function example(method, path, schema) {
  const command = `curl ${new URL(`.${path}`, location)}`;
  if (method === "get" && !path.includes("{")) return command;
  const given = (schema?.required ?? []).map((key) => [key, schema.properties[key].examples?.[0]]);
  if (!given.length || given.some(([, value]) => value === undefined)) return null;
  return `${command} --json '${JSON.stringify(Object.fromEntries(given))}'`;
}

function operation(path, method, { description, summary, parameters = [], requestBody }) {
  const schema = requestBody?.content["application/json"]?.schema;
  const keys = Object.entries(schema?.properties ?? {});
  const command = example(method, path, schema);
  return element(
    "section",
    { className: "card" },
    element("h2", {}, span("method", method.toUpperCase()), " ", element("code", {}, path)),
    element("p", {}, ...prose(description ?? summary)),
    command && element("pre", {}, command),
    fields("Parameter", parameters),
    fields("JSON key", keys.map(([name, own]) => ({ name, schema: own, required: schema.required?.includes(name) }))),
  );
}

const { paths } = await (await fetch("openapi.json")).json();
for (const [path, methods] of Object.entries(paths)) {
  byId("routes").append(...Object.entries(methods).map(([method, about]) => operation(path, method, about)));
}
