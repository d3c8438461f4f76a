import assert from "node:assert/strict";
import { setImmediate } from "node:timers/promises";
import { CloudPoller } from "../../../../src/engine/loop/cloud-poller.ts";

const view = (size = 3, serverIds = []) => ({
  groups: new Map([["workers", { name: "workers", size, status: "stable", members: [] }]]),
  serverIds: new Set(serverIds),
});

/** Returns how often the cloud is read in one minute of virtual time. */
async function readsInAMinute(observe, readMs = 0) {
  let [time, reads] = [0, 0];
  let timer;
  const clock = { now: () => time, after: (delayMs, callback) => ((timer = { delayMs, callback }), () => undefined) };
  const driver = { observe: async () => ((time += readMs), observe(++reads)) };
  const { signal } = new AbortController();
  await new CloudPoller({
    driver,
    clock,
    cluster: { nodes: new Map() },
    signal,
    onChange: () => undefined,
    onFatal: assert.fail,
  }).refresh();
  while ((time += timer.delayMs) < 60_000) {
    timer.callback();
    await setImmediate();
  }
  return reads;
}

describe("polling the cloud", () => {
  it("is frequent while the cluster's groups change, and slows down while they do not", async () => {
    assert.equal(await readsInAMinute((count) => view(count)), 200);
    assert.ok((await readsInAMinute(() => view())) < 45);
  });

  it("is no faster because the project's other servers come and go", async () => {
    const churning = await readsInAMinute((count) => view(3, Array(count).keys()));
    assert.equal(churning, await readsInAMinute(() => view()));
  });

  it("leaves a slow cloud idle for at least half of the time", async () => {
    assert.equal(await readsInAMinute((count) => view(count), 3000), 10);
  });
});
