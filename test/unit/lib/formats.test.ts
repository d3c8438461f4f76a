/** Properties of the readers of files, streams and stored formats. */
import assert from "node:assert/strict";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { inspect } from "node:util";
import * as fc from "fast-check";
import { parse, stringify } from "yaml";
import { encodeSlot, decodeSlot } from "../../../src/clients/mailbox/encoding.ts";
import { readStackConfig } from "../../../src/config/stack-config.ts";
import { readLines } from "../../../src/lib/bytes.ts";
import { decodeText } from "../../../src/lib/text-file.ts";
import { parseYaml, YamlError } from "../../../src/lib/yaml.ts";
import { loadKubeconfig } from "../../../src/clients/kubernetes/kubeconfig/load.ts";
import { restConfigOf } from "../../../src/clients/kubernetes/kubeconfig/rest-config.ts";
import { loadCredentials } from "../../../src/clients/openstack/auth/credentials.ts";
import { ConfigError, RolloutError } from "../../../src/lib/errors.ts";
import { parseJournal, serializeJournal } from "../../../src/engine/journal.ts";
import { STATE_ANNOTATION, nodeStateOf } from "../../../src/engine/model/node-state.ts";
import { node } from "../../support/objects.ts";
import { kubeconfigFor } from "../clients/kubernetes/fake-server.ts";
import { damaged, holds, textOf } from "./properties.ts";

const unicode = fc.string({ unit: "grapheme", maxLength: 20 }).filter((text) => !text.includes("\uFFFD"));
const plain = (value) => JSON.parse(JSON.stringify(value));

/** Undefined if `read` refuses with an error of that kind, which holds no secret. */
function unlessRefused(kind, read) {
  try {
    return read();
  } catch (error) {
    assert.ok(error instanceof kind, error);
    return assert.doesNotMatch(inspect(error), /hunter2/);
  }
}

describe("reading", () => {
  const dir = mkdtempSync(join(tmpdir(), "formats-"));
  after(() => rmSync(dir, { recursive: true }));
  const write = (name, content) => (writeFileSync(join(dir, name), content), join(dir, name));

  describe("YAML", () => {
    holds("gives the same text in every encoding", [unicode], (rest) => {
      const text = `a${rest}`;
      const utf16 = () => Buffer.from(`\uFEFF${text}`, "utf16le");
      const forms = [Buffer.from(text), Buffer.from(`\uFEFF${text}`), utf16(), utf16().swap16()];
      assert.deepEqual(forms.map(decodeText), Array(4).fill(text));
    });

    holds("reads JSON as JSON does", [fc.jsonValue({ maxDepth: 4 })], (value) => {
      assert.deepEqual(plain(parseYaml(JSON.stringify(value, null, "\t")).value), plain(value));
    });

    const layout = fc.record({
      lineWidth: fc.constantFrom(0, 20),
      blockQuote: fc.constantFrom("literal", "folded", false),
    });
    holds(
      "reads what the yaml package reads, so that no generation changes",
      [textOf("ab #:-\n"), layout],
      (text, options) => {
        const file = stringify({ userData: `a${text}` }, options);
        assert.deepEqual(parseYaml(file).value, parse(file));
      },
    );

    it("reads a closing bracket that is indented no further than its key", () => {
      assert.deepEqual(parseYaml("a:\n  b: [\n    1,\n  ]\n").value, { a: { b: [1] } });
    });

    it("reads only the integers of YAML 1.2", () => {
      assert.deepEqual(parseYaml("[0b1, -0x1F, 1_0, 0x1F, 0o17, 017]").value, ["0b1", "-0x1F", "1_0", 31, 15, 17]);
    });

    it("reads a value with another tool's tag as text", () => {
      assert.deepEqual(parseYaml("a: !vault 1\nb: !!int 2", { asText: true }).value, { a: "1", b: "2" });
    });

    const scraps = ["a", "hunter2", ": ", "- ", "\n", " ", "&a ", "*a", "<<: ", "!x ", "? ", "---", ..."[]{},'\"|#\t"];
    holds("never crashes, and quotes nothing", [fc.array(fc.constantFrom(...scraps), { maxLength: 12 })], (parts) => {
      unlessRefused(YamlError, () => JSON.stringify(parseYaml(parts.join("")).value));
    });
  });

  describe("stack config", () => {
    const rollout = { soak: "1m", windows: [{ start: "0 1 * * *", duration: "1h", timeZone: "UTC" }] };
    const nova = { networks: ["n"], userData: "{{ secrets.t }}", secrets: { t: "hunter2" } };
    const pool = { image: "i", flavor: "f", size: 1 };
    const pools = {
      a: { ...pool, nova, controlPlane: { etcd: { ca: "ca.pem" } } },
      b: {
        ...pool,
        rollout,
        dependsOn: ["a"],
        taints: [{ key: "k", effect: "NoSchedule" }],
        hooks: { preDrain: [{ run: ["x"] }] },
      },
    };
    holds("has field errors only as lines that start with a key", [damaged(pools)], (text) => {
      for (const line of readStackConfig({ cluster: "c", pools: text }).errors) {
        assert.match(line, /^node-rollout:pools\.[ab](?!.*hunter2)/s);
      }
    });
  });

  describe("a journal", () => {
    const labels = fc.dictionary(textOf("ab./-"), unicode, { maxKeys: 3, noNullPrototype: true });
    const journal = fc.record({
      version: fc.constant(1),
      pool: fc.constant("w"),
      owner: fc.record({ id: unicode, name: unicode, scope: unicode }),
      inherited: fc.record({
        role: unicode,
        volumeSize: fc.nat(),
        labels,
        nodeLabels: labels,
        taints: fc.constant([]),
      }),
      generations: fc.array(fc.record({ group: unicode, hash: unicode }), { maxLength: 3 }),
      failures: fc.array(fc.record({ imageId: unicode, at: unicode, cause: unicode }), { maxLength: 2 }),
    });

    holds("gives back what was written, and takes no part of it for the whole", [journal, fc.nat()], (entry, cut) => {
      const text = serializeJournal(entry);
      assert.deepEqual(plain(parseJournal("w", text)), plain(entry));
      assert.throws(() => parseJournal("w", text.slice(0, cut % text.length)), /is damaged/);
    });

    holds(
      "is refused when damaged, or reads the same once it is written back",
      [journal.chain((entry) => damaged(plain(entry)))],
      (text) => {
        const read = unlessRefused(RolloutError, () => parseJournal("w", text));
        if (read) assert.deepEqual(parseJournal("w", serializeJournal(read)), read);
      },
    );

    holds(
      "asks for an upgrade on any later format",
      [fc.integer({ min: 2 }), fc.object({ maxDepth: 1 })],
      (version, rest) => {
        assert.throws(() => parseJournal("w", JSON.stringify({ ...rest, version })), /Upgrade pulumi-node-rollout/);
      },
    );
  });

  describe("a node's state annotation", () => {
    const read = (text) => nodeStateOf(node("n", { annotations: { [STATE_ANNOTATION]: text } }));
    const step = fc.constantFrom("proving", "proven", "serving", "fenced", "draining", "drained", "restoring");
    const nodeState = fc.record(
      { version: fc.constant(1), pool: unicode, step, since: fc.nat(), cordoned: fc.constant(true) },
      { requiredKeys: ["version", "pool", "step", "since"] },
    );

    holds("gives back what was written, less a later release's keys", [nodeState], (written) => {
      assert.deepEqual(read(JSON.stringify({ ...written, later: 1 })), plain(written));
    });

    const spoilt = fc.oneof(fc.string(), damaged({ version: 1, pool: "w", step: "fenced", since: 1, cordoned: true }));
    holds("claims a step or a cordon only if its text does", [spoilt], (text) => {
      const found = read(text);
      if (found) assert.deepEqual([found, found.version, found.step], [JSON.parse(text), 1, "fenced"]);
    });
  });

  describe("clouds.yaml", () => {
    const auth = { auth_url: "https://keystone.test", username: "ann", password: "hunter2", project_id: "p" };
    const file = (prod) => stringify({ clouds: { prod } });
    const load = (clouds, secure = "", env = {}) => {
      const files = { OS_CLIENT_CONFIG_FILE: write("clouds", clouds), OS_CLIENT_SECURE_FILE: write("secure", secure) };
      return loadCredentials({ cwd: dir, env: { HOME: dir, OS_CLOUD: "prod", ...files, ...env } });
    };
    const password = fc.oneof(unicode, textOf("019.ex_:+~ ")).filter(Boolean);

    holds(
      "logs in alike, however the keys are spread and spelt",
      [password, fc.subarray(Object.keys(auth)), fc.boolean()],
      (secret, hidden, dashes) => {
        const entries = Object.entries({ ...auth, password: secret });
        const part = (isHidden) => {
          const own = entries.filter(([key]) => hidden.includes(key) === isHidden);
          return file({
            auth: Object.fromEntries(own.map(([key, value]) => [dashes ? key.replace("_", "-") : key, value])),
          });
        };
        const variables = Object.fromEntries(entries.map(([key, value]) => [`OS_${key.toUpperCase()}`, value]));
        const { auth: login } = load(part(false), part(true));
        assert.equal(login.identity.password.user.password, secret);
        assert.deepEqual(load("", "", { ...variables, OS_CLOUD: "" }).auth, login);
      },
    );

    const whole = { clouds: { prod: { auth, verify: true, regions: ["a", { name: "b", values: { auth } }] } } };
    holds("is used, or refused with no secret", [damaged(whole)], (text) => {
      unlessRefused(ConfigError, () => load(text));
    });
  });

  describe("kubeconfigs", () => {
    const names = fc.subarray(["a", "b", "c"]);
    const outline = fc.record({
      current: fc.constantFrom("", "a", "b"),
      contexts: names,
      clusters: names,
      users: names,
    });

    holds(
      "take each name from the first file that has it",
      [fc.array(outline, { minLength: 1, maxLength: 4 })],
      (outlines) => {
        const paths = outlines.map(({ current, contexts, clusters, users }, at) =>
          write(
            `config-${at}`,
            stringify({
              "current-context": current,
              contexts: contexts.map((name) => ({ name, context: { cluster: name, user: name } })),
              clusters: clusters.map((name) => ({ name, cluster: { server: `https://${name}${at}.test` } })),
              users: users.map((name) => ({ name, user: { token: `${name}${at}` } })),
            }),
          ),
        );
        const name = outlines.find(({ current }) => current)?.current;
        const [context, cluster, user] = ["contexts", "clusters", "users"].map((kind) =>
          outlines.findIndex((each) => each[kind].includes(name)),
        );
        const env = { KUBECONFIG: paths.join(delimiter) };
        const profile = unlessRefused(ConfigError, () => restConfigOf(loadKubeconfig(undefined, env), undefined, env));
        const expected =
          Math.min(context, cluster, user) < 0 ? undefined : [`https://${name}${cluster}.test`, name + user];
        assert.deepEqual(profile && [profile.server, profile.user.token], expected);
      },
    );

    const whole = JSON.parse(
      kubeconfigFor({ server: "https://a.test", "proxy-url": "me:hunter2@b.test" }, { token: "hunter2" }),
    );
    holds("are used, or refused with no secret", [damaged(whole)], (text) => {
      unlessRefused(ConfigError, () => restConfigOf(loadKubeconfig(text, {}), undefined, {}));
    });
  });

  describe("a watch", () => {
    const line = unicode.filter((text) => !text.includes("\n"));
    function chunksOf(text, cuts) {
      const bytes = Buffer.from(text);
      const ends = [0, ...cuts.map((cut) => cut % (bytes.length + 1)), bytes.length].sort((a, b) => a - b);
      return ends.slice(1).map((end, at) => bytes.subarray(ends[at], end));
    }

    holds(
      "gives its whole lines wherever it is cut, unless one is too long",
      [fc.array(line), line, fc.array(fc.nat()), fc.nat(150)],
      async (lines, unfinished, cuts, most) => {
        const reading = Array.fromAsync(readLines(chunksOf([...lines, unfinished].join("\n"), cuts), most));
        if ([...lines, unfinished].some((each) => Buffer.byteLength(each) > most))
          await assert.rejects(reading, /larger/);
        else assert.deepEqual(await reading, lines.filter(Boolean));
      },
    );
  });

  describe("the agent's channel", () => {
    const message = fc.array(fc.uuid(), { maxLength: 30 });

    holds(
      "gives the message or nothing, if an item is lost or changed",
      [message, fc.nat(), fc.nat(), fc.string()],
      (value, which, at, junk) => {
        const items = encodeSlot("slot", value);
        const key = Object.keys(items)[which % Object.keys(items).length];
        const { [key]: item, ...others } = items;
        assert.equal(decodeSlot("slot", others), undefined);
        const cut = at % item.length;
        const read = decodeSlot("slot", { ...others, [key]: item.slice(0, cut) + junk + item.slice(cut + 1) });
        assert.deepEqual(read ?? value, value);
      },
    );

    holds("gives nothing for what it did not write", [fc.array(fc.oneof(fc.string(), textOf("001:a")))], (items) => {
      assert.equal(decodeSlot("slot", Object.fromEntries(items.map((item, at) => [`slot:${at}`, item]))), undefined);
    });
  });
});
