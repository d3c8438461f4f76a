import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parse, stringify } from "yaml";
import { readConfigSource } from "../../../src/cli/config-source.ts";
import { readDocument } from "../../../src/config/spec-file.ts";
import { parseAgentSpec } from "../../../src/agent/spec.ts";
import { stackConfigWarnings, stackFileErrors, stackFileIn } from "../../../src/config/stack-file.ts";
import { buildTemplate } from "../../../src/drivers/index.ts";

const CLUSTER = "5d1a7c3e-aaaa-4bbb-8ccc-0123456789ab";
const OWN = `      userData: |
        #cloud-config
        runcmd: ["join {{ secrets.token }}"]
      secrets: { token: abc }
    hooks:
      preDrain:
        - shell: |
            echo one
            echo two
          retries: 2
`;
const SPEC = `cluster: ${CLUSTER}
pools:
  workers:
    image: 0f6e1c52-aaaa-4bbb-8ccc-0123456789ab
    flavor: m1.large
    size: 8
    magnumLabels: { kube_tag: v1.34.3, boot_volume_size: 40, ratio: 1.5 }
    rollout: { maxSurge: 2, soak: 5m }
  edge:
    image: 0f6e1c52-aaaa-4bbb-8ccc-0123456789ab
    flavor: m1.large
    size: 2
    dependsOn: [workers]
    nova:
      networks: [7b2c9d4f-aaaa-4bbb-8ccc-0123456789ab]
      bootVolume: { size: 40 }
      metadata: { team: café }
${OWN}`;
const AGENT_SPEC = `cluster: ${CLUSTER}
region: 1
mailbox: 9e8d7c6b-aaaa-4bbb-8ccc-0123456789ab
pools:
  workers: {}
  edge:
    nova:
${OWN}`;
const STACK_FILE = `config:\n${SPEC.replace(/^(?=\w)/gm, "node-rollout:").replace(/^(?=.)/gm, "  ")}`;

const crlf = (text) => text.replaceAll("\n", "\r\n");
const reshaped = (change, options?) => (text) => stringify(parse(text, change), options);
const isPools = (key) => /(^|:)pools$/.test(key);
const mapEntries = (table, change) => Object.fromEntries(Object.entries(table).map(change));
const VERBATIM = ["userData", "shell", "token"];

const FORMS = {
  "a BOM": (text) => `\uFEFF${text}`,
  CRLF: crlf,
  "CR alone": (text) => text.replaceAll("\n", "\r"),
  "UTF-16": (text) => Buffer.from(`\uFEFF${crlf(text)}`, "utf16le"),
  "big-endian UTF-16": (text) => Buffer.from(`\uFEFF${text}`, "utf16le").swap16(),
  "a comment in Latin-1": (text) => Buffer.concat([Buffer.from("# Zoé\n", "latin1"), Buffer.from(text)]),
  "document markers": (text) => `---\n${text}---\n`,
  "JSON with tabs": (text) => JSON.stringify(parse(text), null, "\t"),
  "quoted numbers": reshaped((_, value) => (typeof value === "number" ? String(value) : value)),
  "spaces around values": reshaped((key, value) =>
    typeof value === "string" && !VERBATIM.includes(key) ? ` ${value}\u00a0` : value,
  ),
  "spaces around names": reshaped((key, value) =>
    isPools(key) || key === "magnumLabels" ? mapEntries(value, ([name, item]) => [`${name} `, item]) : value,
  ),
  "upper-case UUIDs": (text) => text.replace(/\w{8}(-\w{4}){3}-\w{12}/g, (id) => id.toUpperCase()),
  "anchors and merge keys": (text) =>
    `x-shared: &shared { flavor: m1.large, size: 1 }\n.tries: &tries 2\n${text}`
      .replaceAll("flavor: m1.large\n", "<<: *shared\n")
      .replace("retries: 2", "retries: *tries"),
  "counts with a point": (text) => text.replace("size: 8", "size: 8.0"),
};

describe("a spec as people save it", () => {
  const cwd = mkdtempSync(join(tmpdir(), "specs-"));
  after(() => rmSync(cwd, { recursive: true }));

  async function read(content) {
    writeFileSync(join(cwd, "spec"), content);
    const source = await readConfigSource({ spec: "spec" }, { cwd });
    const pools = source.pools().map(({ name, dependsOn, spec }) => {
      const { hash } = buildTemplate(spec, spec.image, { name: spec.flavor });
      return { name, dependsOn, spec, hash };
    });
    return { access: source.access, pools };
  }

  async function readAgents(content) {
    writeFileSync(join(cwd, "spec"), content);
    const { pools, ...rest } = parseAgentSpec(await readDocument("spec", cwd));
    return { ...rest, pools: [...pools].map(([name, { own, hooks }]) => [name, own.nova, hooks]) };
  }

  for (const [form, save] of Object.entries(FORMS)) {
    it(`gives the same pools and generations with ${form}`, async () => {
      const clean = await read(SPEC);
      assert.equal(clean.pools.length, 2);
      assert.deepEqual(await read(save(SPEC)), clean);
      assert.deepEqual(await read(save(STACK_FILE)), clean);
      assert.deepEqual(await readAgents(save(AGENT_SPEC)), await readAgents(AGENT_SPEC));
    });
  }

  const changed = (from, to) => SPEC.replace(from, to);
  for (const [what, text, cause] of [
    ["a duration with no unit", changed("5m", "15"), /soak: cannot be 15. It has no unit: write "15s"/],
    ["a version that loses its 0", changed("v1.34.3", "1.10"), /kube_tag: 1.10 is read as the number 1.1. Put it in/],
    ["a label with an exponent", changed("café", "1e3"), /metadata.team: 1e3 is read as the number 1000/],
    ["a label named like a count", changed("ratio: 1.5", "size: 1.0"), /magnumLabels.size: 1.0 is read as/],
    ["a flavor with a leading 0", changed("m1.large", "007"), /flavor: 007 is read as the number 7/],
    ["an id with too many digits", changed("m1.large", "12345678901234567890"), /flavor: is read as a number/],
    ["an octal size", changed("size: 8", "size: 010"), /size: 010 can be read as the number 8. Write it in decimal/],
    ["a secret that is a number, which is not quoted", changed("abc", "0123"), /^(?!.*123).*token: is read as a/s],
    ["a date that Pulumi rewrites", STACK_FILE.replace("café", "2026-01-01"), /team: is read as a time/],
    ["underscores that Pulumi drops", STACK_FILE.replace("café", "1_0"), /1_0 is read as the number 10/],
    ["a value in Latin-1", Buffer.from(SPEC, "latin1"), /not UTF-8 at line 17/],
    ["a key given twice", changed("size: 8", "size: 8\n    size: 9"), /repeats a key at line 7/],
    ["a pool given twice", changed("edge:", '"workers ":'), /has the pool workers twice/],
    ["tabs", changed("    size: 8", "\tsize: 8"), /line 6. Indent it with spaces/],
    ["a no-break space after a key", changed("cluster: ", "cluster:\u00a0"), /line 1. Type a plain space/],
    ["a terminal's escape code", changed("abc", "\u001b[1m"), /has a control character. Write it as an escape/],
    ["the same in quotes", changed("abc", '"\u001b[1m"'), /has a control character. Write it as an escape/],
    ["no-break spaces as indentation", changed("    size: 8", "  \u00a0\u00a0size: 8"), /line 6. Type a plain space/],
    ["two documents", `${SPEC}---\n${SPEC}`, /several documents/],
    ["a merge of no map", changed("size: 8", "<<: 8"), /Follow each "<<" with a map/],
  ]) {
    it(`names the cause for ${what}`, () => assert.rejects(read(text), cause));
  }

  it("keeps what is quoted, or that only Pulumi would change", async () => {
    const text = changed("v1.34.3", '"1.10", day: 2026-01-01, build: 1_0, tagged: !!str 1e3');
    const { kube_tag, day, build, tagged } = (await read(text)).pools[0].spec.magnumLabels;
    assert.deepEqual([kube_tag, day, build, tagged], ["1.10", "2026-01-01", "1_0", "1e3"]);
  });

  describe("in a stack's file", () => {
    const file = stackFileIn(cwd, "acme/infra/dev");
    const handedOver = (version) => ({ pools: JSON.stringify({ w: { inPlace: { version } } }) });
    before(() =>
      writeFileSync(
        join(cwd, "Pulumi.dev.yaml"),
        "config:\n  other:version: 1.10\n  node-rollout:pools: { w: { <<: { inPlace: { version: 24.10 } } } }",
      ),
    );

    it("is refused for a version that Pulumi has made a number of", () => {
      assert.deepEqual(stackFileErrors(file, handedOver(24.1)), [
        "node-rollout:pools.w.inPlace.version: 24.10 is read as the number 24.1. Put it in quotes, or write 24.1.",
      ]);
    });

    it("is warned about for any fraction that stands for text", () => {
      const pools = JSON.stringify({
        w: { magnumLabels: { a: 1.1, b: 2, c: "1.1" }, hooks: { soak: [{ max: 0.5 }] } },
      });
      assert.deepEqual(stackConfigWarnings({ pools }), [
        "node-rollout:pools.w.magnumLabels.a: arrives as a number, which loses any 0 at its end. Put it in quotes.",
      ]);
    });

    it("is not judged by a file that the config did not come from", () => {
      assert.deepEqual(stackFileErrors(file, handedOver("24.10")), []);
      assert.deepEqual(stackFileErrors(stackFileIn(cwd, "prod"), handedOver(24.1)), []);
    });
  });
});
