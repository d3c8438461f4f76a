/** Removes each safety check in turn from a copy of the source, and fails if the tests still pass. */
import { execFileSync, spawnSync } from "node:child_process";
import { cpSync, existsSync, mkdtempSync, readFileSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { patternOf, type Safeguard, SAFEGUARDS } from "./safeguards.ts";

const LIMIT_MS = 300_000;
const root = join(import.meta.dirname, "../..");
const copy = mkdtempSync(join(tmpdir(), "mutations-"));
const wanted = new RegExp(process.argv[2] ?? "");

/** The title of the first test that fails, if one does. */
function firstFailure(tests: readonly string[]) {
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

function withoutSafeguard(safeguard: Safeguard) {
  const path = join(copy, safeguard.file);
  const source = readFileSync(path, "utf8");
  writeFileSync(
    path,
    source.replace(patternOf(safeguard), () => safeguard.without),
  );
  const failure = firstFailure(safeguard.tests);
  writeFileSync(path, source);
  return failure;
}

try {
  const files = execFileSync("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], {
    cwd: root,
    encoding: "utf8",
  });
  for (const file of files.split("\0"))
    if (file && existsSync(join(root, file))) cpSync(join(root, file), join(copy, file));
  symlinkSync(join(root, "node_modules"), join(copy, "node_modules"));
  const chosen = SAFEGUARDS.filter(({ name, file }) => wanted.test(name) || wanted.test(file));
  const broken = firstFailure([...new Set(chosen.flatMap(({ tests }) => tests))]);
  if (broken !== undefined) throw new Error(`A test fails with every check in place: ${broken}`);
  const missed = chosen.filter((safeguard) => {
    const failure = withoutSafeguard(safeguard);
    console.log(failure === undefined ? `MISSED  ${safeguard.name}` : `caught  ${safeguard.name}: ${failure}`);
    return failure === undefined;
  });
  console.log(`${chosen.length - missed.length} of ${chosen.length} removed checks were caught.`);
  process.exitCode = missed.length === 0 ? 0 : 1;
} finally {
  rmSync(copy, { recursive: true });
}
