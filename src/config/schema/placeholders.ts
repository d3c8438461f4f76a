/** Fills `{{node}}` and the like in queries and matchers. Values are escaped, so that none can end its string. */

const NODE_PLACEHOLDERS = ["node", "address", "serverId"] as const;
const POOL_PLACEHOLDERS = ["cluster", "pool", "generation", "previousGeneration", "imageId", "version"] as const;
const KNOWN: readonly string[] = [...NODE_PLACEHOLDERS, ...POOL_PLACEHOLDERS];

export type Placeholder = (typeof NODE_PLACEHOLDERS)[number] | (typeof POOL_PLACEHOLDERS)[number];

const PLACEHOLDER = /\{\{\s*(\w+)\s*\}\}/g;
/** Comments and the other kinds of string are matched too, so that a quote inside one opens nothing. */
const TOKEN = /([=!]~\s*)?("(?:[^"\\\n]|\\.)*")|'(?:[^'\\\n]|\\.)*'|`[^`]*`|#.*/g;

export const placeholdersIn = (text: string): string[] => [...text.matchAll(PLACEHOLDER)].map(([, name = ""]) => name);

export const hasNodePlaceholder = (text: string): boolean =>
  placeholdersIn(text).some((name) => NODE_PLACEHOLDERS.some((known) => known === name));

/** Escapes each value for its string, and for a regular expression too after `=~` or `!~`. */
export function fillPlaceholders(text: string, valueOf: (name: Placeholder) => string): string {
  return text.replace(TOKEN, (token, operator: string | undefined, quoted: string | undefined) => {
    if (quoted === undefined) return token;
    return token.replace(PLACEHOLDER, (_match, name: Placeholder) => {
      const literal = operator ? valueOf(name).replace(/[\\^$.*+?()[\]{}|]/g, "\\$&") : valueOf(name);
      return JSON.stringify(literal).slice(1, -1);
    });
  });
}

export function placeholderError(text: string): string | undefined {
  const unknown = placeholdersIn(text).find((name) => !KNOWN.includes(name));
  if (unknown) return `has the unknown placeholder {{${unknown}}}. Choose from ${KNOWN.join(", ")}.`;
  const blanked = fillPlaceholders(text, () => "");
  const [bare] = placeholdersIn(blanked);
  if (bare) return `has {{${bare}}} outside double quotes. Write it as in label="{{${bare}}}".`;
  // Left as it is, it would quietly match nothing.
  return blanked.includes("{{") ? "has a broken placeholder. Write it as in {{node}}." : undefined;
}
