import assert from "node:assert/strict";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { Readable } from "node:stream";
import { gzipSync } from "node:zlib";
import { readSpec } from "../../../src/config/spec-file.ts";
import { readStackConfig } from "../../../src/config/stack-config.ts";
import { OutputTail } from "../../../src/hooks/output.ts";
import { readTextStream } from "../../../src/lib/text-file.ts";
import { parseYaml } from "../../../src/lib/yaml.ts";
import { loadKubeconfig } from "../../../src/clients/kubernetes/kubeconfig/load.ts";
import { loadCredentials } from "../../../src/clients/openstack/auth/credentials.ts";
import * as limits from "../../../src/lib/limits.ts";
import { selfSigned } from "../../sandbox/cluster/certificate.ts";
import { kubeconfigFor, useFakes } from "../clients/kubernetes/fake-server.ts";
import { CLIENTS } from "./clients.ts";

const { formatMiB, MAX_FILE_BYTES, MAX_MESSAGE_BYTES, MAX_NESTING, MAX_POOLS, MAX_REPLY_BYTES } = limits;
const MIB = Buffer.alloc(2 ** 20, " ");
const nested = (levels) => "[".repeat(levels) + "]".repeat(levels);
const lines = (count, line) => Array.from({ length: count }, (_, at) => `${line(at)}\n`).join("");

function* endless() {
  for (;;) yield MIB;
}

describe("the limits", () => {
  describe("on files", () => {
    const cwd = mkdtempSync(join(tmpdir(), "limits-"));
    after(() => rmSync(cwd, { recursive: true }));
    const file = join(cwd, "clouds.yaml");
    const readers = {
      spec: () => readSpec(file, cwd),
      kubeconfig: async () => loadKubeconfig(file, {}),
      "clouds.yaml": async () => loadCredentials({ cwd, env: { HOME: cwd }, cloud: "prod" }),
    };
    const excesses = [
      ["too large", "#".repeat(MAX_FILE_BYTES + 1), /larger than 8 MiB/],
      ["nested in brackets", nested(1_000_000), /nested more than 64 levels/],
      ["nested by indentation", lines(100, (at) => `${" ".repeat(at)}a:`), /nested more than 64 levels/],
      ["nested by aliases", `a: &0 x\n${lines(100, (at) => `k${at}: &${at + 1} [*${at}]`)}`, /nested more than 64/],
      [
        "made of aliases of aliases",
        `a: &0 x\n${lines(50, (at) => `k${at}: &${at + 1} [*${at}, *${at}]`)}`,
        /1000000 values/,
      ],
      ["made of aliases of a long text", `a: &a ${"x".repeat(100_000)}\n${lines(400, (at) => `k${at}: *a`)}`, /32 MiB/],
      ["inside its own anchor", "a: &a [*a]", /nested more than 64/],
      ["in UTF-16 with no byte-order mark", Buffer.from("a: 1", "utf16le"), /is not UTF-8 at line 1. Save it as UTF-8/],
      ["in Latin-1", Buffer.from("a: 1\nb: é", "latin1"), /is not UTF-8 at line 2/],
    ];
    for (const [what, text, cause] of excesses) {
      it(`refuse one that is ${what}`, async () => {
        writeFileSync(file, text);
        for (const [kind, read] of Object.entries(readers)) await assert.rejects(read(), cause, kind);
      });
    }

    it("refuse merges that copy too many keys", () => {
      const text = `a: &a\n${lines(1000, (at) => `  k${at}: 1`)}b:\n${lines(100_000, () => "  - <<: *a")}`;
      assert.throws(() => parseYaml(text), /1000000 values/);
    });

    it("refuse an input that never ends", () => assert.rejects(readTextStream(endless()), /larger than 8 MiB/));

    it("allow the deepest nesting, and one anchor for every pool", () => {
      assert.equal(JSON.stringify(parseYaml(nested(MAX_NESTING)).value), nested(MAX_NESTING));
      assert.throws(() => parseYaml(nested(MAX_NESTING + 1)), /nested/);
      const { value } = parseYaml(
        `p: &p { image: i, flavor: f, size: 1 }\n${lines(MAX_POOLS - 1, (at) => `p${at}: *p`)}`,
      );
      const { pools, errors } = readStackConfig({ cluster: "c", pools: JSON.stringify(value) });
      assert.deepEqual([pools.length, errors], [MAX_POOLS, []]);
    });
  });

  const pool = (size) => ({ image: "i", flavor: "f", size });
  for (const [what, pools, cause] of [
    ["text", " ".repeat(MAX_FILE_BYTES + 1), /pools: is larger than 8 MiB/],
    ["nesting", `{"w":{"size":${nested(100_000)}}}`, /pools: is nested more than 64/],
    ["pools", JSON.stringify({ ...Array(MAX_POOLS + 1).fill(pool(1)) }), /more than 1000 pools/],
    ["nodes", JSON.stringify({ w: pool(limits.MAX_POOL_SIZE + 1) }), /size: cannot be 10001.* 0 to 10000/],
    ["of a value to quote", JSON.stringify({ w: pool("9".repeat(100_000)) }), /^.{100,250}$/],
  ]) {
    it(`refuse stack config with too much ${what}`, () => {
      assert.match(readStackConfig({ cluster: "c", pools }).errors.join("\n"), cause);
    });
  }

  describe("on replies", () => {
    const { serve, client } = useFakes();
    const flood = (status) => (_, response) => Readable.from(endless()).pipe(response.writeHead(status));

    for (const [name, most] of Object.entries({
      "an OpenStack call": MAX_REPLY_BYTES,
      "a Kubernetes call": MAX_REPLY_BYTES,
      "a Kubernetes watch": MAX_MESSAGE_BYTES,
      "an etcd call": MAX_MESSAGE_BYTES,
      "a monitoring hook": MAX_MESSAGE_BYTES,
    })) {
      it(`end ${name} whose reply never does`, async () => {
        const { url, requests } = await serve(flood(200));
        await assert.rejects(CLIENTS[name](url), new RegExp(`larger than ${formatMiB(most)}`));
        assert.equal(requests.length, 1);
      });
    }

    it("let an HTTP hook be judged by its status", async () => {
      await CLIENTS["an HTTP hook"]((await serve(flood(200))).url);
      await assert.rejects(CLIENTS["an HTTP hook"]((await serve(flood(500))).url), /answered with 500/);
    });

    it("count what a compressed reply unpacks to", async () => {
      const packed = Buffer.concat(Array(MAX_REPLY_BYTES / MIB.length + 1).fill(gzipSync(MIB)));
      const { url } = await serve((_, response) => response.writeHead(200, { "content-encoding": "gzip" }).end(packed));
      await assert.rejects(CLIENTS["a Kubernetes call"](url), /larger than 128 MiB/);
    });

    it("take a compressed reply that breaks off for a transient error", async () => {
      const { url } = await serve((_, response) =>
        response
          .writeHead(200, { "content-encoding": "gzip" })
          .write(gzipSync(MIB).subarray(0, 99), () => response.destroy()),
      );
      await assert.rejects(CLIENTS["a Kubernetes call"](url), { transient: true });
    });

    it("stop an exec plugin that prints without end", async () => {
      const { url } = await serve(assert.fail, selfSigned("server"));
      const { api } = client(kubeconfigFor({ server: url }, { exec: { apiVersion: "v1", command: "yes" } }), {
        PATH: process.env.PATH,
      });
      await assert.rejects(api.send({ method: "GET", path: "/" }), /printed more than 1 MiB/);
    });
  });

  it("keep the end of a hook's output", () => {
    const output = new OutputTail();
    for (const chunk of [
      Buffer.from("first"),
      Buffer.alloc(limits.KEPT_HOOK_OUTPUT_BYTES, "\n"),
      Buffer.from("last"),
    ]) {
      output.add(chunk);
    }
    assert.equal(output.excerpt([]), "  last");
  });

  it("are all in docs/reference/limits.md", () => {
    const page = readFileSync(join(import.meta.dirname, "../../../docs/reference/limits.md"), "utf8");
    const { MAX_EXPANDED, KEPT_HOOK_OUTPUT_BYTES, ...rest } = limits;
    const figures = Object.entries({ ...rest, ...MAX_EXPANDED })
      .filter(([, value]) => typeof value === "number")
      .map(([name, value]) => (/bytes$/i.test(name) ? formatMiB(value) : value.toLocaleString("en")));
    for (const figure of [...figures, `${KEPT_HOOK_OUTPUT_BYTES / 1024} KiB`])
      assert.ok(page.includes(` ${figure} `), figure);
  });
});
