import assert from "node:assert/strict";
import { describeProgress } from "../../../components/provider/progress-text.ts";
import { ProgressReporter } from "../../../components/provider/reporter.ts";
import { reportSlot } from "../../../src/clients/mailbox/messages.ts";
import { fitReport } from "../../../src/clients/mailbox/truncate.ts";
import { ProgressDisplay } from "../../../src/cli/view/progress-display.ts";
import { emptyPoolPlan, warningFields } from "../../../src/engine/forecast/plan.ts";
import { poolText } from "../../../src/reports/plan/text.ts";

const progress = {
  phase: "draining",
  rollingBack: false,
  newNodes: { proven: 0, total: 0 },
  oldNodes: { drained: 0, removed: 0, total: 0 },
  podsLeft: 0,
  waitingFor: ["budget web", "pod db"],
  waitReasons: ["BlockedByPDB", "Draining"],
};

describe("reason codes in the output", () => {
  it("gives Pulumi's row the code of the first wait, if the runner sent one", () => {
    assert.equal(describeProgress(progress), "draining: waiting: budget web [BlockedByPDB] (+1 more)");
    assert.equal(describeProgress({ ...progress, waitReasons: undefined }), "draining: waiting: budget web (+1 more)");
  });

  it("gives Pulumi's warnings their code", async () => {
    const lines = [];
    const reporter = new ProgressReporter(async (line) => void lines.push(line), undefined);
    reporter.notice("warning", "The surge is lowered.", "QuotaExceeded");
    await reporter.close();
    assert.deepEqual(lines, [{ kind: "warning", text: "The surge is lowered. [QuotaExceeded]" }]);
  });

  it("gives the command's waits and warnings their code", () => {
    const lines = [];
    const print = (line) => lines.push(line);
    const observer = new ProgressDisplay({ isInteractive: false, print, printError: print }, undefined).observer("w");
    observer.progress(progress);
    observer.notice("warning", "The surge is lowered.", "QuotaExceeded");
    assert.deepEqual(lines, [
      "w: draining; waiting: budget web [BlockedByPDB] (+1 more)",
      "w: warning: The surge is lowered. [QuotaExceeded]",
    ]);
  });

  it("gives a plan's blockers their next step, and its blockers and warnings their code", () => {
    const text = poolText({
      ...emptyPoolPlan("w"),
      blockers: [{ path: "", message: "It is busy.", reason: "CloudOperationPending", next: "rerun" }],
      mayFail: ["It may stall."],
      ...warningFields([
        { message: "It may stall.", reason: "BlockedByPDB" },
        { message: "Data is lost.", reason: "LocalData" },
      ]),
    });
    assert.deepEqual(text.split(/\n +\w+ +/).slice(1), [
      'It is busy. Then run "pulumi up" or "node-rollout apply" again. [CloudOperationPending]',
      "It may stall. [BlockedByPDB]",
      "Data is lost. [LocalData]",
    ]);
  });

  it("carries codes through the agent's report, which still parses with a code from a later release", () => {
    const job = {
      id: "j",
      action: "apply",
      ownerId: "o",
      digest: "d",
      accepted: true,
      progress: { ...progress, waitReasons: ["BlockedByPDB", "Later"] },
      notices: ["LocalData", "Later"].map((reason) => ({ level: "warning", text: "Mind this.", reason })),
    };
    const read = reportSlot("w").schema.parse(fitReport({ format: 1, seq: 1, job }, 100)).job;
    assert.deepEqual(read.progress.waitReasons, ["BlockedByPDB", "Later"]);
    assert.deepEqual(
      read.notices.map(({ reason }) => reason),
      ["LocalData", undefined],
    );
  });
});
