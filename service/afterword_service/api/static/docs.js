// The API's reference, drawn from its OpenAPI description.

import { fill, h, heading } from "./dom.js";

const LIMITS = ["default", "minimum", "maximum", "maxLength", "maxItems"];

function typeOf(schema) {
  if (schema.$ref) {
    const name = schema.$ref.split("/").at(-1);
    return h("a", { href: `#${name}` }, name);
  }
  if (schema.anyOf) return schema.anyOf.map((each, index) => [index > 0 && " or ", typeOf(each)]);
  if (schema.enum) return schema.enum.join(" | ");
  if (schema.items) return ["list of ", typeOf(schema.items)];
  return schema.format ?? schema.type;
}

function row(name, schema, required) {
  const limits = LIMITS.filter((each) => schema[each] != null).map((each) => `${each} ${JSON.stringify(schema[each])}`);
  const notes = [required && "required", ...limits, schema.description].filter(Boolean).join(" · ");
  return h("tr", {}, h("td", {}, h("code", {}, name)), h("td", {}, typeOf(schema)), h("td.muted", {}, notes));
}

const bodyOf = ({ content }) => typeOf(content["application/json"].schema);

function operation(path, method, { description, parameters = [], requestBody, responses }) {
  const answer = ([status, response]) =>
    h("tr", {}, h("td", {}, status), h("td", {}, bodyOf(response)), h("td.muted", {}, response.description));
  const request = [
    parameters.map((each) => row(each.name, each.schema, each.required)),
    requestBody && h("tr", {}, h("td", {}, "body"), h("td", { colspan: 2 }, bodyOf(requestBody))),
  ];
  return h(
    "li.card",
    {},
    h("p.said", {}, h("code", {}, `${method.toUpperCase()} ${path}`)),
    h("p.muted", {}, description),
    h("details", {}, h("summary", {}, "Request and answers"), h("table", {}, request, Object.entries(responses).map(answer))),
  );
}

function type([name, { description, properties = {}, required = [] }]) {
  const rows = Object.entries(properties).map(([field, schema]) => row(field, schema, required.includes(field)));
  return h("li.card", { id: name }, h("p.said", {}, name), h("p.muted", {}, description), h("table", {}, rows));
}

const { info, paths, components } = await (await fetch("openapi.json")).json();
const operations = Object.entries(paths).map(([path, methods]) => Object.entries(methods).map((each) => operation(path, ...each)));
fill(
  document.getElementById("main"),
  h("div.title", {}, heading(`HTTP API ${info.version}`)),
  h("p.lead", {}, info.summary),
  h("h2.group", {}, "Routes"),
  h("ul.cards", {}, operations),
  h("h2.group", {}, "Types"),
  h("ul.cards", {}, Object.entries(components.schemas).map(type)),
);
