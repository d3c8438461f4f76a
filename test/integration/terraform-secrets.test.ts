import assert from "node:assert/strict";
import { spawnSync } from "node:child_process";
import { copyFileSync, cpSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { CHECKOUT, inheritedVariables } from "../sandbox/pulumi/environment.ts";
import { leaks } from "../support/canaries.ts";

const YES = ["-auto-approve", "-input=false"];

/** Stands in for the command. It notes its arguments and its spec, and fails while the file "refuse" exists. */
const RECORD = `printf '%s\\t%s\\n' "$*" "$(cat)" >> calls; echo "the command ran"; test ! -e refuse`;

const CANARIES = Object.fromEntries(
  ["command", "variable", "header", "userData", "token", "etcdKey", "label", "kubeconfig"].map((name) => [
    name,
    `c4n4ry-${name}`,
  ]),
);

const poolWith = (image, suffix = "") => ({
  image,
  flavor: "m1.large",
  size: 2,
  magnumLabels: { password: CANARIES.label },
  nova: { networks: ["private"], userData: `é ${CANARIES.userData}${suffix}\n`, secrets: { token: CANARIES.token } },
  controlPlane: { etcd: { key: CANARIES.etcdKey } },
  hooks: {
    preDrain: [
      { run: ["./out.sh", "é", CANARIES.command + suffix], env: { WORD: CANARIES.variable } },
      { http: { url: "http://127.0.0.1/", headers: { "x-team": CANARIES.header } } },
    ],
  },
});

const withoutUserData = (pool) => ({ ...pool, nova: { networks: pool.nova.networks } });
const specOf = (pool) => ({ cluster: "prod", pools: { workers: pool } });

describe("the Terraform module's secrets, under OpenTofu", () => {
  let cwd;

  function tofu(args, expected = 0) {
    const env = { ...inheritedVariables(), TF_CLI_CONFIG_FILE: join(cwd, "empty.tfrc") };
    const options = { cwd, env, encoding: "utf8" };
    const { status, stdout, stderr } = spawnSync(join(CHECKOUT, ".tools/bin/tofu"), [...args, "-no-color"], options);
    const output = stdout + stderr;
    assert.equal(status, expected, output);
    assert.deepEqual(leaks(CANARIES, { output }), [], output);
    return output;
  }

  /** A Magnum label is secret only if its user says so. */
  function configure(pool, more = {}) {
    const module = { source: "./module", cluster: "prod", name: "workers", command: ["sh", "record.sh"], pool };
    const text = JSON.stringify({ module: { pool: { ...module, ...more } } }, null, 2);
    writeFileSync(join(cwd, "main.tf.json"), text.replace(CANARIES.label, `\${sensitive(\\"$&\\")}`));
  }

  function calls() {
    const lines = readFileSync(join(cwd, "calls"), "utf8").split("\n").filter(Boolean);
    return lines.map((line) => line.split("\t")).map(([args, spec]) => ({ args, spec: JSON.parse(spec) }));
  }

  beforeEach(() => {
    cwd = mkdtempSync(join(tmpdir(), "node-rollout-terraform-"));
    cpSync(join(CHECKOUT, "terraform"), join(cwd, "module"), { recursive: true });
    for (const [name, text] of Object.entries({ "empty.tfrc": "", calls: "", "record.sh": RECORD })) {
      writeFileSync(join(cwd, name), text);
    }
    configure(poolWith("old"));
    tofu(["init"]);
  });
  afterEach(() => rmSync(cwd, { recursive: true, force: true }));

  it("are in no plan of a create, a change or a destroy, and still reach the command", () => {
    const outputs = [tofu(["apply", ...YES])];
    tofu(["plan", "-detailed-exitcode"]);
    configure(poolWith("new", "!"));
    outputs.push(tofu(["apply", ...YES]));
    assert.match(outputs[1], /image += "old" -> "new"/);
    const { resources } = JSON.parse(readFileSync(join(cwd, "terraform.tfstate"), "utf8"));
    const key = resources.find(({ name }) => name === "key").instances[0].attributes.triggers_replace.value;
    outputs.push(tofu(["destroy", ...YES]));

    assert.deepEqual(leaks({ key }, { outputs: outputs.join() }), []);
    for (const output of outputs) assert.match(output, /the command ran/);
    const [owner] = /--owner=.*/.exec(calls()[0].args);
    assert.deepEqual(calls(), [
      { args: `apply --spec - ${owner}`, spec: specOf(poolWith("old")) },
      { args: `apply --spec - ${owner}`, spec: specOf(poolWith("new", "!")) },
      { args: `destroy --yes --spec - ${owner}`, spec: specOf(withoutUserData(poolWith("new", "!"))) },
    ]);
  });

  it("are still there for a destroy after a failed apply and a failed destroy", () => {
    writeFileSync(join(cwd, "refuse"), "");
    tofu(["apply", ...YES], 1);
    tofu(["destroy", ...YES], 1);
    rmSync(join(cwd, "refuse"));
    tofu(["destroy", ...YES]);
    const [, first, second] = calls();
    assert.match(second.args, /^destroy/);
    assert.deepEqual([first.spec, second], [specOf(withoutUserData(poolWith("old"))), first]);
  });

  it("are hidden when the whole pool is marked as sensitive", () => {
    writeFileSync(join(cwd, "pool.json"), JSON.stringify(poolWith("old")));
    configure('${sensitive(jsondecode(file("pool.json")))}', { kubeconfig: "prod.yaml" });
    assert.match(tofu(["apply", ...YES]), /the command ran/);
    assert.match(tofu(["destroy", ...YES]), /the command ran/);
    assert.deepEqual(calls()[1].spec, {
      cluster: "prod",
      kubeconfig: "prod.yaml",
      pools: { workers: withoutUserData(poolWith("old")) },
    });
  });

  it("are not quoted by the refusal of a kubeconfig's text", () => {
    writeFileSync(join(cwd, "kubeconfig"), `token: ${CANARIES.kubeconfig}\n`);
    configure(poolWith("old"), { kubeconfig: '${file("kubeconfig")}' });
    assert.match(tofu(["plan"], 1), /Give the path of a kubeconfig/);
  });

  it("are not quoted by the refusal of whenHeld: return", () => {
    configure({ ...poolWith("old"), rollout: { whenHeld: "return" } });
    assert.match(tofu(["plan"], 1), /Remove rollout.whenHeld/);
  });

  describe("with the state of release 0.1.0", () => {
    const SAMPLE = join(CHECKOUT, "test/samples/0.1.0/terraform.json");
    const { resources } = JSON.parse(readFileSync(SAMPLE, "utf8"));
    const { id, input } = resources.find(({ name }) => name === "pool").instances[0].attributes;
    const destroy = { args: `destroy --yes --spec - --owner=terraform-${id}`, spec: input.value.spec };

    beforeEach(() => {
      copyFileSync(SAMPLE, join(cwd, "terraform.tfstate"));
      configure(input.value.spec.pools.workers);
    });

    it("runs nothing on an apply, and then destroys the pool once, as the same owner", () => {
      tofu(["apply", ...YES]);
      tofu(["plan", "-detailed-exitcode"]);
      assert.doesNotMatch(tofu(["destroy", ...YES]), /out\.sh/);
      assert.deepEqual(calls(), [destroy]);
    });

    it("destroys the pool with no apply in between", () => {
      tofu(["destroy", ...YES]);
      assert.deepEqual(calls(), [destroy]);
    });
  });
});
