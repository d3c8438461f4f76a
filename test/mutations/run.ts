/**
 * Removes each safety check in turn from a copy of the source, and fails if the tests still pass.
 *
 * Usage: npm run test:mutations -- [--find-only] [PATTERN]
 * PATTERN chooses checks by their name or their file. --find-only runs no test, and only looks for each check's text.
 */
import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, existsSync, globSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { type Occurrence, occurrencesOf } from "./locate.ts";
import { type Safeguard, SAFEGUARDS } from "./safeguards.ts";

type Located = Safeguard & { readonly occurrences: readonly Occurrence[] };

const LIMIT_MS = 300_000;
const root = join(import.meta.dirname, "../..");
const sources = new Map(
  globSync("src/**/*.ts", { cwd: root }).map((file) => [file, readFileSync(join(root, file), "utf8")]),
);

/** The title of the first test that fails, if one does. */
function firstFailure(copy: string, tests: readonly string[]) {
  const mocha = [join(root, "node_modules/mocha/bin/mocha.js"), "--bail", "--reporter", "json", ...tests];
  const options = {
    cwd: copy,
    encoding: "utf8",
    timeout: LIMIT_MS,
    killSignal: "SIGKILL",
    maxBuffer: Infinity,
  } as const;
  const { stdout, stderr, status } = spawnSync(process.execPath, mocha, options);
  if (status === 0) return undefined;
  if (status === null) return "the tests never ended";
  // A mutant that does not even load shows nothing about the tests.
  if (!stdout.startsWith("{")) throw new Error(`The tests did not run:\n${stderr}`);
  return JSON.parse(stdout).failures[0].title;
}

function firstFailureWithout(copy: string, { occurrences: [{ file, start, end }], without, tests }: Located) {
  const source = sources.get(file);
  writeFileSync(join(copy, file), source.slice(0, start) + without + source.slice(end));
  const failure = firstFailure(copy, tests);
  writeFileSync(join(copy, file), source);
  return failure;
}

function copyCheckoutTo(copy: string): void {
  const files = execFileSync("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], {
    cwd: root,
    encoding: "utf8",
  });
  for (const file of files.split("\0"))
    if (file && existsSync(join(root, file))) cpSync(join(root, file), join(copy, file));
  symlinkSync(join(root, "node_modules"), join(copy, "node_modules"));
}

/** Returns how many of the removals no test noticed. */
function removeEach(chosen: readonly Located[]): number {
  const copy = mkdtempSync(join(tmpdir(), "mutations-"));
  try {
    copyCheckoutTo(copy);
    const broken = firstFailure(copy, [...new Set(chosen.flatMap(({ tests }) => tests))]);
    if (broken !== undefined) throw new Error(`A test fails with every check in place: ${broken}`);
    let missed = 0;
    for (const safeguard of chosen) {
      const failure = firstFailureWithout(copy, safeguard);
      console.log(failure === undefined ? `MISSED  ${safeguard.name}` : `caught  ${safeguard.name}: ${failure}`);
      if (failure === undefined) missed++;
    }
    return missed;
  } finally {
    rmSync(copy, { recursive: true });
  }
}

/** What has to be corrected in safeguards.ts before this check can be removed. */
function errorsOf({ name, text, within, occurrences, tests }: Located): string[] {
  const errors = tests.filter((test) => !existsSync(join(root, test))).map((test) => `NO TEST    ${name}: ${test}`);
  const quoted = `${name}: ${JSON.stringify(text)}${within === undefined ? "" : ` within ${within}`}`;
  if (occurrences.length === 0) errors.push(`NOT FOUND  ${quoted}`);
  if (occurrences.length > 1) {
    const lines = occurrences.map(
      ({ file, start }) => `${file}:${sources.get(file).slice(0, start).split("\n").length}`,
    );
    errors.push(`AMBIGUOUS  ${quoted} is at ${lines.join(" and ")}. Name the function around it.`);
  }
  return errors;
}

const { values, positionals } = parseArgs({ allowPositionals: true, options: { "find-only": { type: "boolean" } } });
const wanted = new RegExp(positionals[0] ?? "");
const chosen = SAFEGUARDS.map((safeguard) => ({ ...safeguard, occurrences: occurrencesOf(safeguard, sources) })).filter(
  ({ name, occurrences }) => wanted.test(name) || occurrences.some(({ file }) => wanted.test(file)),
);
const errors = chosen.length === 0 ? [`No check matches ${wanted}.`] : chosen.flatMap(errorsOf);

if (errors.length > 0) {
  console.error(errors.join("\n"));
  process.exitCode = 1;
} else if (values["find-only"]) {
  console.log(`Each of the ${chosen.length} checks was found once.`);
} else {
  const missed = removeEach(chosen);
  console.log(`${chosen.length - missed} of ${chosen.length} removed checks were caught.`);
  process.exitCode = missed === 0 ? 0 : 1;
}
