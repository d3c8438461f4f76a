/** Renders object types as the interfaces of Pulumi arguments, which do not depend on zod. */
import { type ConfigKey, type ObjectType, objectTypesIn, ownKeysOf, type ValueType } from "./describe-schema.ts";

const HEADER = `// "npm run generate" writes this file from the schemas in src/config/schema/ and src/drivers/. Do not edit it.
/* eslint-disable max-lines */
import type { Input } from "@pulumi/pulumi";
import type { Duration, InputList, InputMap, NodeCount } from "../common-args.ts";`;

const SCALARS = {
  string: "string",
  number: "number",
  boolean: "boolean",
  duration: "Duration",
  nodeCount: "NodeCount",
};

function plainType(type: ValueType): string {
  switch (type.kind) {
    case "scalar":
      if (typeof type.scalar === "string") return SCALARS[type.scalar];
      return type.scalar.oneOf.map((option) => JSON.stringify(option)).join(" | ");
    case "unknown":
      return "unknown";
    case "nullable":
      return `${plainType(type.of)} | null`;
    case "list":
      return `InputList<${plainType(type.of)}>`;
    case "map":
      return `InputMap<${plainType(type.of)}>`;
    case "object":
      return `${type.name}Args`;
  }
}

const inputType = (type: ValueType): string =>
  type.kind === "list" || type.kind === "map" ? plainType(type) : `Input<${plainType(type)}>`;

/** An editor cannot follow a link that is relative to the manual, so only the link's text is kept. */
const withoutLinks = (markdown: string): string => markdown.replace(/\[([^\]]+)\]\([^)]+\)/g, "$1");

function docComment(text: string, tags: readonly string[] = []): string {
  // Prettier does not wrap comments. Lines of 110 characters leave room for the indentation.
  const wrapped = withoutLinks(text).match(/\S.{0,109}(?=\s|$)|\S+/g) ?? [];
  const lines = [...wrapped, ...(tags.length > 0 ? ["", ...tags] : [])];
  const escaped = lines.map((line) => line.replaceAll("*/", "*\\/"));
  return escaped.length === 1
    ? `/** ${escaped.join("")} */`
    : `/**\n${escaped.map((line) => ` * ${line}`).join("\n")}\n */`;
}

function renderKey(key: ConfigKey): string {
  const literal = key.defaultValue === undefined ? undefined : `\`${JSON.stringify(key.defaultValue)}\``;
  const shownDefault = key.defaultText ?? literal;
  const comment = docComment(key.description + (key.replacesServers ? " A change replaces every server." : ""), [
    ...(shownDefault ? [`@defaultValue ${shownDefault}`] : []),
    ...(key.example ? [`@example \`${key.example}\``] : []),
  ]);
  return `${comment}\nreadonly ${key.name}${key.required ? "" : "?"}: ${key.isPlain ? plainType(key.type) : inputType(key.type)};`;
}

export function renderArguments(root: ObjectType): string {
  const all = objectTypesIn(root);
  const interfaces = [...all.values()].map((type) => {
    const heading = `export interface ${type.name}Args${type.extends ? ` extends ${type.extends}Args` : ""} {`;
    return [docComment(type.description), heading, ...ownKeysOf(type, all).map(renderKey), "}"].join("\n");
  });
  return [HEADER, ...interfaces].join("\n\n");
}
