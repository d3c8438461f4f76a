import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { chart } from "../../bench/chart.ts";
import { writeDocs } from "../../bench/docs.ts";
import { parseOptions } from "../../bench/options.ts";
import { report } from "../../bench/report.ts";
import { readResults, saveResult, spreadOf } from "../../bench/results.ts";
import { targetsOf } from "../../bench/targets.ts";

const conditions = { date: "2026-01-01", machine: "a test", timeScale: 1, movesPerPod: 1, violations: [] };
const run = (seconds, rest = {}) => ({
  kind: "sandbox",
  seconds,
  commandSeconds: seconds + 5,
  floorSeconds: 50,
  simpleFloorSeconds: 44,
  workloadsDown: 0,
  ...conditions,
  ...rest,
});
const judged = (results) => targetsOf(results).map(({ measured, limit, met }) => [measured, limit, met]);

describe("the benchmark's targets", () => {
  it("compares a run with the floor and with its baseline", () => {
    assert.deepEqual(judged({ "surge-100": run(55), "kubectl-all": run(44) }), [
      [1.25, 1.2, false],
      [1.1, 1.1, true],
      [1.25, 1, false],
    ]);
  });

  for (const flaw of [{ violations: ["A budget broke."] }, { movesPerPod: 1.06 }]) {
    it(`is not met by a quick run with ${JSON.stringify(flaw)}`, () => {
      assert.deepEqual(judged({ "surge-25": run(50, flaw) }), [[1, 1.1, false]]);
    });
  }

  it("does not compare runs of different time scales", () => {
    assert.deepEqual(judged({ auto: run(20, { timeScale: 0.2 }), "kubectl-single": run(160) }), []);
  });

  it("allows requests by the pods moved and the nodes", () => {
    const large = run(99, { nodes: 10, podsMoved: 100, requests: { evict: 200, patch: 101 }, providerPeakMB: 300 });
    assert.deepEqual(judged({ large }), [
      [301, 300, false],
      [300, 400, true],
    ]);
  });

  it("takes percentiles by nearest rank", () => {
    assert.deepEqual(spreadOf(Array.from({ length: 200 }, (_, at) => 200 - at)), { median: 100, p99: 198, worst: 200 });
  });
});

describe("the benchmark's output", () => {
  const results = { "surge-100": run(60), "kubectl-all": run(120, { workloadsDown: 5, violations: ["Down."] }) };
  let folder;
  beforeEach(() => (folder = mkdtempSync(join(tmpdir(), "bench-"))));
  afterEach(() => rmSync(folder, { recursive: true }));

  it("shows each run with its ratio and its verdict, and no table for what has not run", () => {
    assert.match(report(results), /surge-100.*60\.0 s.*1\.20×.*65\.0 s.*1\.00.*clean/);
    assert.match(report(results), /kubectl-all.*5 workloads went down/);
    assert.doesNotMatch(report(results), /Crowded|model|NaN/);
  });

  it("draws bars in proportion", () => {
    const [ours, theirs] = chart(results)
      .matchAll(/<rect x.*? width="(\d+)"/g)
      .map(([, width]) => Number(width));
    assert.equal(theirs, 2 * ours);
  });

  it("rewrites the page's figures and nothing else", () => {
    const file = join(folder, "benchmark.md");
    const page = readFileSync(new URL("../../../docs/contributing/benchmark.md", import.meta.url), "utf8");
    const prose = (text) => text.replace(/<!-- figures.*end of figures -->/s, "");
    writeFileSync(file, page);
    writeDocs(folder, { "surge-100": run(77.7) });
    writeDocs(folder, results);
    const written = readFileSync(file, "utf8");
    assert.equal(prose(written), prose(page));
    assert.ok(written.includes(report(results)) && !written.includes("77.7"));
    assert.equal(readFileSync(join(folder, "benchmark.svg"), "utf8"), chart(results));
  });

  it("keeps scaled runs out of the docs", () => {
    assert.throws(() => writeDocs(folder, { large: run(1, { timeScale: 0.1 }) }), /npm run bench -- large --write/);
  });

  it("accumulates results, and forgets a case that failed", () => {
    const file = join(folder, "new/results.json");
    saveResult(file, "a", run(1));
    saveResult(file, "b", run(2));
    saveResult(file, "a", undefined);
    assert.deepEqual(readResults(file), { b: run(2) });
  });
});

describe("the benchmark's options", () => {
  it("picks cases by name", () => {
    const names = parseOptions(["kubectl-all", "surge-100"]).cases.map(({ name }) => name);
    assert.deepEqual(names, ["surge-100", "kubectl-all"]);
  });

  const refusals = [
    [["surge100"], /no case surge100\. Choose from surge-100, /],
    [["--time-scale", "fast"], /Give a number above 0/],
    [["--time-scale", "0"], /Give a number above 0/],
    [["--time-scale", "0.5", "--write"], /Leave out --time-scale/],
    [["large", "--no-run"], /Leave out either/],
  ];
  for (const [args, message] of refusals) {
    it(`refuses ${args.join(" ")}`, () => assert.throws(() => parseOptions(args), message));
  }
});
