import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parse } from "yaml";
import { openPoolFile } from "../../../src/config/pool-file.ts";

const FLEET = `pools:
  w: { image: new, revision: "2", nodeLabels: { secure: x } }
clusters:
  a: { context: a }
  b:
    context: b
`;

describe("a pool in a fleet's file", () => {
  let folder, file;
  beforeEach(() => writeFileSync((file = join((folder = mkdtempSync(join(tmpdir(), "fleet-"))), "spec.yaml")), FLEET));
  afterEach(() => rmSync(folder, { recursive: true }));

  it("is changed for one cluster alone", () => {
    for (const cluster of ["a", "b"]) openPoolFile(file, "w", cluster).write([{ path: ["image"], value: cluster }]);
    const own = (name) => ({ context: name, pools: { w: { image: name } } });
    assert.deepEqual(parse(readFileSync(file, "utf8")), { ...parse(FLEET), clusters: { a: own("a"), b: own("b") } });
  });

  it("is left as it is if a shared key would have to go, and has the shared secrets", () => {
    const pool = openPoolFile(file, "w", "a");
    assert.throws(() => pool.write([{ path: ["revision"], value: undefined }]), /all clusters share it/);
    assert.deepEqual([readFileSync(file, "utf8"), pool.isEncrypted(["nodeLabels", "a"])], [FLEET, true]);
  });
});
