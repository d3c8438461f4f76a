/** Checks a stack's file for what is lost by the time Pulumi hands its config over. */
import { join } from "node:path";
import { parseJson } from "../lib/bytes.ts";
import { readTextFile } from "../lib/text-file.ts";
import { parseYaml, type ParsedYaml } from "../lib/yaml.ts";
import { formatFieldPath } from "./schema/objects.ts";
import { CONFIG_PREFIX } from "./keys.ts";
import { findFractionalNumbers, findYamlCoercions, type YamlPath } from "./yaml-coercions.ts";

/** Returns Pulumi's default path for a stack's file. The stack's name may be fully qualified. */
export const stackFileIn = (folder: string, stack: string): string =>
  join(folder, `Pulumi.${stack.replace(/.*\//, "")}.yaml`);

function load(file: string): ParsedYaml | undefined {
  try {
    return parseYaml(readTextFile(file), { lenient: true });
  } catch {
    // Pulumi has got the config from somewhere else.
    return undefined;
  }
}

function valueAt(text: string | undefined, path: YamlPath): unknown {
  if (path.length === 0) return text;
  const step = (value: unknown, key: YamlPath[number]): unknown =>
    (value as Record<string, unknown> | undefined)?.[key];
  return path.reduce(step, parseJson(text ?? ""));
}

/** Reports only the coercions that show in `values`, because the values may have come from another file. */
export function stackFileErrors(file: string, values: Readonly<Record<string, string>>): string[] {
  const yaml = load(file);
  return (yaml ? findYamlCoercions(yaml, true) : []).flatMap(({ path: [top, key, ...rest], coercedValue, message }) => {
    const name = String(key).replace(CONFIG_PREFIX, "");
    const shows = top === "config" && String(valueAt(values[name], rest)).split(" ")[0] === coercedValue;
    return shows ? [`${formatFieldPath([CONFIG_PREFIX + name, ...rest])}: ${message}`] : [];
  });
}

/** Warns of values that YAML may have changed. With --config-file, a program cannot find the file to check it. */
export const stackConfigWarnings = (values: Readonly<Record<string, string>>): string[] =>
  ["pools", "clusters"]
    .flatMap((key) => findFractionalNumbers(parseJson(values[key] ?? ""), [CONFIG_PREFIX + key]))
    .map((path) => `${formatFieldPath(path)}: arrives as a number, which loses any 0 at its end. Put it in quotes.`);
