import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { setImmediate as nextTurn } from "node:timers/promises";
import { build } from "../../../scripts/setup/build.js";
import { exclusively } from "../../../scripts/setup/lock.js";
import { installOpenStack, obtainPython } from "../../../scripts/setup/openstack.js";
import { satisfiesLock } from "../../../scripts/setup/packages.js";
import { printing, useMachine, write } from "./machine.ts";

describe("the steps of setup", () => {
  const machine = useMachine();
  const inRoot = (path: string) => join(machine.layout.root, path);
  const writeJson = (path: string, value: unknown) => write(inRoot(path), JSON.stringify(value));

  it("accepts node_modules only while it matches the lock file", () => {
    const packages = { "node_modules/a": { version: "1.0.0" }, "node_modules/b": { version: "1.0.0", optional: true } };
    writeJson("package-lock.json", { packages: { "": {}, ...packages } });
    writeJson("node_modules/a/package.json", {});
    assert.equal(satisfiesLock(machine.layout.root), false);
    writeJson("node_modules/.package-lock.json", { packages });
    assert.equal(satisfiesLock(machine.layout.root), true);
    writeJson("package-lock.json", { packages: { "node_modules/a": { version: "1.0.1" } } });
    assert.equal(satisfiesLock(machine.layout.root), false);
  });

  it("builds again only after a change, a failure or the loss of dist", async () => {
    for (const file of ["package.json", "package-lock.json", "tsconfig.json"]) writeJson(file, {});
    writeJson("tsconfig.build.json", { include: ["source"] });
    write(join(machine.first, "npm"), "#!/bin/sh\nprintf x >> builds; /bin/mkdir -p dist; test ! -e broken");
    const builds = () => build(machine).then(() => readFileSync(inRoot("builds"), "utf8").length);

    assert.deepEqual([await builds(), await builds()], [1, 1]);
    write(inRoot("source/deep/new.ts"), "");
    write(inRoot("broken"), "");
    await assert.rejects(builds(), /build" failed/);
    rmSync(inRoot("broken"));
    assert.equal(await builds(), 3);
    rmSync(inRoot("dist"), { recursive: true });
    assert.equal(await builds(), 4);
  });

  it("passes over a Python that is too new, and says what to install", () => {
    write(join(machine.first, "python3"), printing("3.14.0 (main)"));
    assert.throws(() => obtainPython(machine), /Install Python 3.10 to 3.13/);
    write(join(machine.second, "python3.12"), printing("3.12.1 (main)"));
    assert.equal(obtainPython(machine), join(machine.second, "python3.12"));
  });

  it("replaces a link at .tools/openstack without emptying its target", async () => {
    write(inRoot("test/sandbox/cloud/python/requirements.txt"), "");
    write(inRoot("elsewhere/precious"), "");
    mkdirSync(machine.layout.tools);
    symlinkSync(inRoot("elsewhere"), inRoot(".tools/openstack"));
    const python = `#!/bin/sh\necho 3.12; if [ "$2" = venv ]; then /bin/mkdir -p "$3/bin"; /bin/cp "$0" "$3/bin/python"; fi`;
    write(join(machine.first, "python3"), python);
    await installOpenStack(machine);
    assert.deepEqual(
      ["elsewhere/precious", "elsewhere/bin", ".tools/openstack/bin/python"].map((path) => existsSync(inRoot(path))),
      [true, false, true],
    );
  });

  it("runs one setup at a time, and takes over from one that died", async () => {
    mkdirSync(machine.layout.tools);
    symlinkSync(String(spawnSync("true").pid), inRoot(".tools/setup.lock"));
    const events: string[] = [];
    const work = async () => {
      events.push("start");
      await nextTurn();
      events.push("end");
    };
    await Promise.all([exclusively(machine.layout, work), exclusively(machine.layout, work)]);
    assert.deepEqual(events, ["start", "end", "start", "end"]);
  });
});
