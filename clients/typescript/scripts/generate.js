// Reads the API's description on standard input, and writes its types and a method for each route to a file.

import { writeFileSync } from "node:fs";
import { json } from "node:stream/consumers";
import openapiTS, { astToString } from "openapi-typescript";

const description = await json(process.stdin);
const schemas = description.components.schemas;

/** The TypeScript type of a schema that is a reference, a map, a list or a union. */
function typeOf(schema) {
  if (schema.$ref) return `Schemas["${schema.$ref.split("/").pop()}"]`;
  if (schema.additionalProperties) return `Record<string, ${typeOf(schema.additionalProperties)}>`;
  return schema.anyOf ? schema.anyOf.map(typeOf).join(" | ") : `${typeOf(schema.items)}[]`;
}

function contentOf(part) {
  return part?.content["application/json"].schema;
}

/** A parameter that may be repeated also takes one value. With a `default` it would be typed as required. */
function asField({ default: usual, description, ...schema }) {
  const forms = (schema.anyOf ?? [schema]).flatMap((each) => (each.items ? [each, each.items] : each));
  return {
    anyOf: forms,
    description: `${description ?? ""} ${usual === undefined ? "" : `Default: ${usual}.`}`.trim(),
  };
}

function method(path, verb, operation) {
  const name = operation.operationId.replace(/_(.)/g, (_, letter) => letter.toUpperCase());
  const body = contentOf(operation.requestBody);
  // The one body that is not an object is a list of events.
  const fields = body?.$ref ? Object.keys(schemas[body.$ref.split("/").pop()].properties) : [];
  const parameters = (operation.parameters ?? []).filter((each) => !fields.includes(each.name));
  const inputs = [];
  if (parameters.length) {
    const input = `${name[0].toUpperCase()}${name.slice(1)}Parameters`;
    schemas[input] = {
      type: "object",
      required: parameters.filter((each) => each.required).map((each) => each.name),
      properties: Object.fromEntries(parameters.map((each) => [each.name, asField(each.schema)])),
    };
    inputs.push(`Schemas["${input}"]`);
  }
  if (body) inputs.push(body.$ref ? typeOf(body) : `{ events: ${typeOf(body)} }`);
  const route = {
    method: verb.toUpperCase(),
    path,
    ...(body && { body: body.$ref ? "fields" : "events", query: parameters.map((each) => each.name) }),
  };
  const input = inputs.length ? inputs.join(" & ") : "Record<string, never> = {}";
  const answer = typeOf(contentOf(operation.responses[200]));
  return `
    /** ${operation.description.replace(/\s+/g, " ")} */
    ${name}(input: ${input}, options?: CallOptions): Promise<${answer}> {
        return this.call(${JSON.stringify(route)}, input, options);
    }
`;
}

const methods = Object.entries(description.paths).flatMap(([path, operations]) =>
  Object.entries(operations).map(([verb, operation]) => method(path, verb, operation)),
);
const types = await openapiTS({ ...description, paths: {} }, { alphabetize: true });

writeFileSync(
  process.argv[2],
  `// Made from the API's description by \`npm run generate\`. Do not edit.

import type { CallOptions, Route } from "./route.js";

export type Schemas = components["schemas"];

export abstract class Routes {
    protected abstract call<T>(route: Route, input: object, options?: CallOptions): Promise<T>;
${methods.join("")}}

${astToString(types)}`,
);
