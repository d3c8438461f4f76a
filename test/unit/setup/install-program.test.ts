import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, readdirSync, readFileSync, readlinkSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { basename, join } from "node:path";
import { installProgram } from "../../../scripts/setup/install-program.js";
import { programs } from "../../../scripts/setup/programs.js";
import { printing, useMachine, write } from "./machine.ts";

const sha256 = (content: string | Buffer) => createHash("sha256").update(content).digest("hex");

describe("installProgram", () => {
  const machine = useMachine();
  const published = new Map<string, string | Buffer>();
  const makers = createServer((request, response) => {
    const content = published.get(`${origin}${request.url}`);
    response.writeHead(content ? 200 : 404).end(content);
  });
  let origin: string;

  /** The real description of a program, with its downloads moved to the loopback server. */
  function program(name: string) {
    const real = programs.find((candidate) => candidate.name === name);
    const local = (url: string) => origin + new URL(url).pathname;
    const release = (platform) => {
      const found = real.release(platform);
      return found && { ...found, url: local(found.url), checksums: local(found.checksums) };
    };
    return { ...real, release };
  }
  const install = (name: string) => installProgram(program(name), machine);
  const installed = (name: string) => execFileSync(join(machine.layout.bin, name), { encoding: "utf8" }).trim();

  function publishBinary(name: string, content: string, checksum = sha256(content)) {
    const { url, checksums } = program(name).release(machine);
    published.set(url, content).set(checksums, checksum);
  }

  before(async () => {
    await once(makers.listen(0, "127.0.0.1"), "listening");
    origin = `http://127.0.0.1:${makers.address().port}`;
  });
  afterEach(() => published.clear());
  after(() => void makers.close());

  it("takes the first suitable program on PATH, and another when that one goes", async () => {
    write(join(machine.first, "kubectl"), printing("v1.20.0"));
    write(join(machine.second, "kubectl"), printing("v1.34.1"));
    await install("kubectl");
    assert.equal(installed("kubectl"), "v1.34.1");

    write(join(machine.first, "kubectl"), printing("v1.34.2"));
    await install("kubectl");
    assert.equal(installed("kubectl"), "v1.34.1");

    rmSync(join(machine.second, "kubectl"));
    await install("kubectl");
    assert.equal(installed("kubectl"), "v1.34.2");
  });

  it("asks conda for the pinned version from conda-forge alone", async () => {
    write(join(machine.second, "etcd-of-conda"), printing("3.4.16"));
    write(
      join(machine.first, "conda"),
      `#!/bin/sh\nPATH=/usr/bin:/bin; echo "$@" > "$0.args"; mkdir -p "$5/bin"; cp "${machine.second}/etcd-of-conda" "$5/bin/etcd"`,
    );
    await install("etcd");
    assert.equal(installed("etcd"), "3.4.16");
    assert.match(readFileSync(join(machine.first, "conda.args"), "utf8"), /--override-channels .* conda-forge etcd=3/);
  });

  it("falls back to a released binary when conda fails", async () => {
    write(join(machine.first, "micromamba"), "#!/bin/sh\nexit 1");
    publishBinary("kube-apiserver", printing("Kubernetes v1.34.3"));
    await install("kube-apiserver");
    assert.equal(installed("kube-apiserver"), "Kubernetes v1.34.3");
  });

  it("unpacks a released archive, whose checksum is one of many", async () => {
    Object.assign(machine, { os: "darwin", arch: "arm64" });
    const { url, checksums, folder } = program("node").release(machine);
    const source = join(machine.layout.root, "source");
    for (const command of ["node", "npm", "npx"]) write(join(source, folder, command), printing("v22.22.3"));
    const archive = execFileSync("tar", ["-czf", "-", "-C", source, folder]);
    published.set(url, archive).set(checksums, `${sha256("")}  other.tar.gz\n${sha256(archive)}  ${basename(url)}\n`);
    await install("node");
    assert.equal(installed("npx"), "v22.22.3");
  });

  it("keeps nothing of a download with the wrong checksum", async () => {
    publishBinary("kubectl", printing("v1.34.3"), sha256("something else"));
    await assert.rejects(install("kubectl"), /but its makers publish/);
    assert.deepEqual(readdirSync(join(machine.layout.tools, "releases")), []);
    assert.equal(existsSync(machine.layout.bin), false);
  });

  it("says what it tried and what to install", async () => {
    write(join(machine.first, "kubectl"), printing("v1.20.0"));
    await assert.rejects(install("kubectl"), /first\/kubectl is not.*no micromamba.*HTTP 404.*Put kubectl 1.33/s);
  });

  it("says that Kubernetes releases no control plane for macOS", async () => {
    machine.os = "darwin";
    await assert.rejects(install("kube-scheduler"), /none for darwin on x64.*install micromamba/s);
  });

  describe("for pulumi", () => {
    const host = "pulumi-language-nodejs";
    beforeEach(() => {
      write(join(machine.layout.root, "test/sandbox/pulumi/launchers", host), printing("the sandbox's"));
      write(join(machine.first, "pulumi"), printing("v3.200.0"));
    });

    it("adds the sandbox's Node host to a bare CLI", async () => {
      await install("pulumi");
      assert.equal(installed(host), "the sandbox's");
    });

    it("leaves a CLI with its own Node host", async () => {
      write(join(machine.first, host), printing("Pulumi's"));
      await install("pulumi");
      assert.deepEqual(readdirSync(machine.layout.bin), ["pulumi"]);
      assert.equal(readlinkSync(join(machine.layout.bin, "pulumi")), join(machine.first, "pulumi"));
    });
  });
});
