import { mkdirSync, readlinkSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as delay } from "node:timers/promises";
import { say } from "./shell.js";

/** Runs `work` while no other setup in this checkout holds the lock of that name. */
export async function exclusively(layout, work, name = "setup") {
  const file = join(layout.tools, `${name}.lock`);
  mkdirSync(layout.tools, { recursive: true });
  for (let attempt = 0; !tryLock(file); attempt++) {
    if (attempt === 10) say(`waiting for another setup to finish (if there is none, remove ${file})`);
    await delay(200);
  }
  try {
    return await work();
  } finally {
    rmSync(file, { force: true });
  }
}

function tryLock(file) {
  try {
    // A link is made together with its content, so the holder's process id is never half written.
    symlinkSync(String(process.pid), file);
    return true;
  } catch (error) {
    if (error.code !== "EEXIST") throw error;
    if (holderHasDied(file)) rmSync(file, { force: true });
    return false;
  }
}

function holderHasDied(file) {
  try {
    process.kill(Number(readlinkSync(file)), 0);
    return false;
  } catch (error) {
    return error.code === "ESRCH";
  }
}
