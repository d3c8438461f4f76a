/** YAML and JSON, within the limits. No message quotes the text, which may hold a secret. */
import {
  Composer,
  type CST,
  type Document,
  isAlias,
  isCollection,
  isPair,
  isScalar,
  Lexer,
  LineCounter,
  type Node,
  Parser,
  type YAMLMap,
  type YAMLSeq,
} from "yaml";
import { formatMiB, MAX_EXPANDED, MAX_FILE_BYTES, MAX_NESTING } from "./limits.ts";

/** Its message goes on from the file's name. */
export class YamlError extends Error {}

export interface YamlOptions {
  /** Every scalar but null stays text, so that a password such as 0123 is read as written. */
  readonly asText?: boolean;
  /** For files that other tools read too: the last of a repeated key counts, and so does the first document. */
  readonly lenient?: boolean;
}

export interface ParsedYaml {
  readonly value: unknown;
  /** The syntax tree. */
  readonly root: unknown;
  readonly lineOf: (node: Node) => number;
}

const TOO_DEEP = `is nested more than ${MAX_NESTING} levels deep. Flatten it.`;
const INVALID = "is not valid YAML";
const QUOTING_ADVICE = "Correct it; a value with special characters needs quotes.";
const NO_BREAK_SPACE_ADVICE = "Type a plain space for the no-break space in it.";
const NO_BREAK_SPACE = "\u00a0";
const LINE_END = /\r\n?|\n/g;

export function parseYaml(text: string, { asText = false, lenient = false }: YamlOptions = {}): ParsedYaml {
  if (Buffer.byteLength(text) > MAX_FILE_BYTES) throw new YamlError(`is larger than ${formatMiB(MAX_FILE_BYTES)}.`);
  const lines = new LineCounter();
  const lineOf = (node: Node): number => lines.linePos(node.range?.[0] ?? 0).line;
  // The library's own checks of keys and aliases take quadratic time, and refuse an anchor's 100th use.
  const composer = new Composer({
    ...{ merge: true, uniqueKeys: false, logLevel: "silent" },
    ...(asText && { schema: "failsafe", customTags: ["null"] }),
  });
  const [document, ...others] = composer.compose(tokensOf(text.replace(LINE_END, "\n"), lines), true);
  if (!document) return { value: null, root: null, lineOf };
  const [error] = document.errors;
  if (error) {
    const { line } = lines.linePos(error.pos[0]);
    const advice = error.code === "TAB_AS_INDENT" ? "Indent it with spaces, not tabs." : QUOTING_ADVICE;
    const isPasted = text.split(LINE_END, line).at(-1)?.includes(NO_BREAK_SPACE);
    throw new YamlError(`${INVALID} at line ${line}. ${isPasted ? NO_BREAK_SPACE_ADVICE : advice}`);
  }
  if (!lenient && others.some(({ contents }) => !isScalar(contents) || contents.value !== null)) {
    throw new YamlError('holds several documents. Remove the "---" between them.');
  }
  new ExpansionChecker(lineOf, lenient).measure(document.contents);
  return { value: valueOf(document), root: document.contents, lineOf };
}

function valueOf(document: Document): unknown {
  try {
    return document.toJS({ maxAliasCount: -1 });
  } catch {
    throw new YamlError(`${INVALID}. Follow each "<<" with a map, or an alias of one.`);
  }
}

/** Gives up on deep nesting before anything recurses into it. */
function* tokensOf(text: string, lines: LineCounter): Generator<CST.Token> {
  const parser = new Parser(lines.addNewLine);
  lines.addNewLine(0);
  for (const lexeme of new Lexer().lex(text)) {
    yield* parser.next(lexeme);
    // The stack holds the document and a scalar too.
    if (parser.stack.length > MAX_NESTING + 2) throw new YamlError(TOO_DEEP);
  }
  yield* parser.end();
}

interface ExpandedSize {
  readonly values: number;
  readonly bytes: number;
  readonly depth: number;
}

const ZERO_SIZE: ExpandedSize = { values: 0, bytes: 0, depth: 0 };

/** Finds what a document would grow to with its aliases written out, and never writes them out. */
class ExpansionChecker {
  /** An anchor has no extent while its own content is being measured. */
  readonly #anchors = new Map<string, ExpandedSize | undefined>();
  readonly #lineOf: ParsedYaml["lineOf"];
  readonly #lenient: boolean;

  constructor(lineOf: ParsedYaml["lineOf"], lenient: boolean) {
    this.#lineOf = lineOf;
    this.#lenient = lenient;
  }

  measure(node: unknown): ExpandedSize {
    if (isAlias(node)) {
      const size = this.#anchors.get(node.source);
      if (size) return size;
      throw new YamlError(
        `${INVALID} at line ${this.#lineOf(node)}: no complete anchor comes before that alias. ` +
          'A value that starts with "*" needs quotes.',
      );
    }
    if (!isScalar(node) && !isCollection(node)) return ZERO_SIZE;
    if (node.anchor) this.#anchors.set(node.anchor, undefined);
    const extent = isScalar(node) ? this.#measureScalar(node, node.source ?? "") : this.#measureItems(node);
    if (node.anchor) this.#anchors.set(node.anchor, extent);
    return extent;
  }

  #measureScalar(node: Node, text: string): ExpandedSize {
    // What a decoder leaves of a byte in another encoding.
    if (text.includes("\uFFFD")) throw new YamlError(`is not UTF-8 at line ${this.#lineOf(node)}. Save it as UTF-8.`);
    return { values: 1, bytes: text.length, depth: 0 };
  }

  #measureItems({ items }: YAMLMap | YAMLSeq): ExpandedSize {
    if (!this.#lenient) this.#checkKeys(items);
    let [values, bytes, depth] = [1, 0, 1];
    for (const child of items.flatMap((item) => (isPair(item) ? [item.key, item.value] : [item]))) {
      const size = this.measure(child);
      [values, bytes, depth] = [values + size.values, bytes + size.bytes, Math.max(depth, size.depth + 1)];
    }
    if (depth > MAX_NESTING) throw new YamlError(TOO_DEEP);
    if (values <= MAX_EXPANDED.values && bytes <= MAX_EXPANDED.bytes) return { values, bytes, depth };
    throw new YamlError(
      `has more than ${MAX_EXPANDED.values} values or ${formatMiB(MAX_EXPANDED.bytes)} with its aliases written out. ` +
        "Look for aliases of aliases.",
    );
  }

  #checkKeys(items: readonly unknown[]): void {
    const seen = new Set<string | undefined>();
    for (const { key } of items.filter(isPair)) {
      if (!isScalar(key) || key.source === "<<") continue;
      // It looks like indentation, but leaves the key on another level.
      if (key.type === "PLAIN" && key.source?.includes(NO_BREAK_SPACE)) {
        throw new YamlError(`${INVALID} at line ${this.#lineOf(key)}. ${NO_BREAK_SPACE_ADVICE}`);
      }
      if (seen.has(key.source)) throw new YamlError(`repeats a key at line ${this.#lineOf(key)}. Keep one of the two.`);
      seen.add(key.source);
    }
  }
}
