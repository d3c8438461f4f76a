import assert from "node:assert/strict";
import { programs } from "../../../scripts/setup/programs.js";

const program = (name: string) => programs.find((candidate) => candidate.name === name);

describe("the programs that setup installs", () => {
  const versions: [name: string, printed: string, accepted: boolean][] = [
    ["node", "v20.20.2", false],
    ["node", "v22.9.0", false],
    ["node", "v22.19.0", true],
    ["node", "v23.1.0", false],
    ["node", "v24.0.0", true],
    ["etcd", "etcd Version: 3.3.25\nGo Version: go3.5", false],
    ["kube-apiserver", "Kubernetes v1.34.0", true],
    ["kube-apiserver", "Kubernetes v1.35.0", false],
    ["kubectl", "Client Version: v1.33.1\nKustomize Version: v5.6.0", true],
    ["kubectl", "Client Version: v1.34.1-dispatcher", false],
    ["pulumi", "v3.99.0", false],
    ["pulumi", "", false],
  ];
  for (const [name, printed, accepted] of versions) {
    it(`${accepted ? "accepts" : "passes over"} ${name} ${JSON.stringify(printed)}`, () => {
      assert.equal(program(name).accepts(printed), accepted);
    });
  }

  const downloads: [name: string, os: string, arch: string, url: RegExp][] = [
    ["node", "linux", "x64", /node-v[\d.]+-linux-x64\.tar\.gz$/],
    ["node", "darwin", "arm64", /node-v[\d.]+-darwin-arm64\.tar\.gz$/],
    ["etcd", "linux", "arm64", /etcd-v[\d.]+-linux-arm64\.tar\.gz$/],
    ["etcd", "darwin", "x64", /etcd-v[\d.]+-darwin-amd64\.zip$/],
    ["kube-scheduler", "linux", "x64", /bin\/linux\/amd64\/kube-scheduler$/],
    ["kubectl", "darwin", "arm64", /bin\/darwin\/arm64\/kubectl$/],
    ["pulumi", "linux", "arm64", /pulumi-v[\d.]+-linux-arm64\.tar\.gz$/],
    ["pulumi", "darwin", "x64", /pulumi-v[\d.]+-darwin-x64\.tar\.gz$/],
  ];
  for (const [name, os, arch, url] of downloads) {
    it(`names the release of ${name} for ${os} on ${arch}`, () => {
      assert.match(program(name).release({ os, arch }).url, url);
    });
  }
});
