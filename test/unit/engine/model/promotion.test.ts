import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { compactJournal } from "../../../../src/clients/mailbox/truncate.ts";
import { parseJournal } from "../../../../src/engine/journal.ts";
import { journal } from "../../service/world.ts";
import { isSameImage } from "../../../../src/engine/model/image-history.ts";
import { needsPromotion, promotionFrom, strictestOf } from "../../../../src/engine/model/promotion.ts";

const HOUR = 3_600_000;
const at = (hour) => new Date(hour * HOUR).toISOString();
const image = (name, cloud = "here") => ({
  imageId: `${cloud}-${name}`,
  imageName: name,
  imageChecksums: [`md5:${name}`],
});
const [A, B, C] = ["a", "b", "c"].map((name) => image(name));
const record = (from, to, hour, outcome = "completed") => ({
  from,
  to,
  outcome,
  cause: "Nodes are not Ready.",
  startedAt: at(hour - 1),
  endedAt: at(hour),
});
const READY = [{ name: "n1", ready: true, createdAt: 95 * HOUR }];

/** It is hour 100, and another cloud's copy of image B waits for ten hours of it. */
const judge = (journal, nodes = READY) =>
  promotionFrom(
    { title: "staging", path: "promoteFrom[0]", afterMs: 10 * HOUR, journal, nodes },
    image("b", "there"),
    100 * HOUR,
  );
const summaryOf = ({ kind, until }) => (until === undefined ? kind : `until ${until / HOUR}`);

describe("promotion", () => {
  const arrived = record(A, B, 50);
  const failed = record(A, B, 40, "rolledBack");
  for (const [what, journal, expected, nodes] of [
    ["has never seen the image", { settled: A }, "waiting"],
    ["is still rolling to it", { settled: A, operation: { target: B } }, "waiting"],
    ["has run it too briefly", { settled: B, history: [record(A, B, 93)] }, "until 103"],
    ["has run it long enough, on nodes that are newer", { settled: B, history: [arrived] }, "passed"],
    ["was resized since", { settled: B, history: [arrived, record(B, B, 99)] }, "passed"],
    ["failed to replace its nodes on it", { settled: B, history: [arrived, record(B, B, 99, "rolledBack")] }, "passed"],
    ["has a node down on it", { settled: B, history: [arrived] }, "waiting", [...READY, { name: "n2", ready: false }]],
    ["has no nodes", { settled: B, history: [arrived] }, "waiting", []],
    ["was adopted with it, by its oldest node", { settled: B, history: [record(undefined, B, 99)] }, "until 105"],
    ["has no history, by its last run", { settled: B, last: { startedAt: at(80), seconds: 60 } }, "passed"],
    [
      "got it in place on old nodes",
      { settled: { ...B, inPlace: {} }, last: { startedAt: at(99), seconds: 0 } },
      "until 109",
      [{ ready: true, createdAt: 0 }],
    ],
    ["is rolling it back", { settled: A, operation: { target: A, rollback: { from: B } } }, "refused"],
    ["has rolled it back", { settled: A, history: [failed] }, "refused"],
    ["has rolled it back, and gone on to another", { settled: C, history: [failed, record(A, C, 60)] }, "refused"],
    ["is trying it again", { settled: A, history: [failed], operation: { target: B } }, "waiting"],
    ["succeeded at the second try", { settled: B, history: [failed, arrived] }, "passed"],
    ["is being taken back by its config", { settled: B, history: [arrived], operation: { target: A } }, "refused"],
    ["was taken back by its config", { settled: A, history: [arrived, record(B, A, 90)] }, "refused"],
    [
      "was taken back, and has it again",
      { settled: B, history: [arrived, record(B, A, 90), record(A, B, 95)] },
      "until 105",
    ],
    ["went on to a newer image in good time", { settled: C, history: [arrived, record(B, C, 90)] }, "passed"],
    ["went on to a newer image too soon", { settled: C, history: [arrived, record(B, C, 55)] }, "waiting"],
    ["rolled a newer image back", { settled: B, history: [arrived, record(B, C, 99, "rolledBack")] }, "passed"],
    [
      "began a newer image too soon",
      { settled: B, history: [arrived], operation: { target: C, startedAt: 51 * HOUR } },
      "waiting",
    ],
    [
      "began a newer image in good time",
      { settled: B, history: [arrived], operation: { target: C, startedAt: 61 * HOUR } },
      "passed",
    ],
    [
      "was created with it, and soon left it",
      { settled: A, history: [record(undefined, B, 50), record(B, A, 52)] },
      "waiting",
    ],
    ["left it, and has no record of its arrival", { settled: A, history: [record(B, A, 52)] }, "waiting"],
    ["went back past it", { settled: A, history: [arrived, record(B, C, 90), record(C, A, 95)] }, "refused"],
    ["was moved off it by its cloud", { settled: C, history: [arrived] }, "waiting"],
  ]) {
    it(`from a pool that ${what}: ${expected}`, () => assert.equal(summaryOf(judge(journal, nodes)), expected));
  }

  it("says so if the other pool runs other bytes under the same name", () => {
    assert.match(
      judge({ settled: { ...A, imageName: "b" } }).waitingFor,
      /of that name which it runs has another checksum/,
    );
  });

  it("names the cause of a rollback", () => {
    assert.match(
      judge({ settled: A, history: [failed] }).fieldErrors[0].message,
      /^staging has rolled image b back\. Nodes are not Ready\./,
    );
  });

  it("from several pools ends with the last, and fails with any", () => {
    const [soon, late, open] = [101, 102, undefined].map((until) => ({ kind: "waiting", until }));
    assert.equal(strictestOf([soon, { kind: "passed" }, late]), late);
    assert.equal(strictestOf([late, open]), open);
    assert.equal(strictestOf([open, judge({ settled: A, history: [failed] })]).kind, "refused");
  });

  it("is needed for a new image, and not for the way back", () => {
    const backAndForth = [arrived, record(B, A, 90)];
    assert.deepEqual(
      [
        needsPromotion(undefined, A),
        needsPromotion({ settled: B, history: [arrived] }, C),
        needsPromotion({ settled: A, history: backAndForth }, B),
        needsPromotion({ settled: A, history: [failed] }, B),
        needsPromotion({ settled: C, history: [...backAndForth, record(A, C, 95)] }, B),
      ],
      [true, true, true, true, true],
    );
    assert.deepEqual(
      [A, B].map((wanted) => needsPromotion({ settled: B, history: [arrived] }, wanted)),
      [false, false],
    );
  });

  it("is not needed for the way back of a pool that an agent runs", () => {
    const [a, b] = [A, B].map((each) => ({ ...journal().settled, ...each }));
    const reported = parseJournal("workers", compactJournal({ ...journal(), settled: b, history: [record(a, b, 50)] }));
    assert.deepEqual([needsPromotion(reported, A), needsPromotion(reported, C)], [false, true]);
  });

  it("tells images by every digest that both have, and never by name", () => {
    const copy = (...imageChecksums) => ({ imageId: randomUUID(), imageName: "a", imageChecksums });
    assert.equal(isSameImage(copy("md5:1", "sha512:1"), copy("md5:1", "sha256:9")), true);
    assert.equal(isSameImage(copy("md5:1", "sha512:1"), copy("md5:1", "sha512:2")), false);
    assert.equal(isSameImage(copy(), copy()), false);
  });
});
