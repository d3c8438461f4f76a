/** Finds a quoted piece of code wherever it stands, and however it is formatted. */
import ts from "typescript";

export interface Quote {
  readonly text: string;
  /** The name of a function, method or class around the text, for a text that also occurs elsewhere. */
  readonly within?: string;
}

export interface Occurrence {
  readonly file: string;
  readonly start: number;
  readonly end: number;
}

const CLOSING_BRACKET = /[)\]}]/;

/** White space never counts, and neither does a comma before a closing bracket, since the formatter decides both. */
function patternOf(text: string): RegExp {
  const characters = [...text.replace(/\s+/g, "").replace(/,(?=[)\]}])/g, "")];
  const parts = characters.map((character, index) => {
    if (CLOSING_BRACKET.test(character)) return `(?:,\\s*)?\\${character}`;
    // The last item of a list has no comma when the list fits on one line.
    if (character === "," && index === characters.length - 1) return `(?:,|(?=${CLOSING_BRACKET.source}))`;
    return character.replace(/\W/, "\\$&");
  });
  return new RegExp(parts.join("\\s*"), "g");
}

/** The names of the declarations around an occurrence. */
function enclosingNames({ file, start, end }: Occurrence, source: string): string[] {
  const names: string[] = [];
  const visit = (node: ts.Node): void => {
    if (node.pos > start || node.end < end) return;
    const name = ts.getNameOfDeclaration(node as ts.Declaration);
    if (name && ts.isMemberName(name)) names.push(name.text);
    ts.forEachChild(node, visit);
  };
  visit(ts.createSourceFile(file, source, ts.ScriptTarget.Latest, true));
  return names;
}

/** Every occurrence of the quote in `sources`, which maps the path of each file to its text. */
export function occurrencesOf({ text, within }: Quote, sources: ReadonlyMap<string, string>): Occurrence[] {
  const pattern = patternOf(text);
  return [...sources].flatMap(([file, source]) =>
    [...source.matchAll(pattern)]
      .map((match) => ({ file, start: match.index, end: match.index + match[0].length }))
      .filter((occurrence) => within === undefined || enclosingNames(occurrence, source).includes(within)),
  );
}
