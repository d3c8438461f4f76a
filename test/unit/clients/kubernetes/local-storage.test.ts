import assert from "node:assert/strict";
import { transformPod } from "../../../../src/clients/kubernetes/transform/pod.ts";
import { transformService } from "../../../../src/clients/kubernetes/transform/services.ts";
import { transformVolume } from "../../../../src/clients/kubernetes/transform/storage.ts";
import { transformDeployment } from "../../../../src/clients/kubernetes/transform/workloads.ts";
import { matches } from "../../../../src/engine/model/selectors.ts";

const metadata = { name: "one", namespace: "shop", uid: "1", resourceVersion: "1" };

function directoriesOf(hostPath, { kind = "ReplicaSet", apiVersion = "apps/v1", also = [], ...mount } = {}) {
  const volumes = [hostPath, ...also].map((source, at) => ({ name: `v${at}`, hostPath: source }));
  const volumeMounts = volumes.map(({ name }) => ({ name, mountPath: `/${name}`, ...mount }));
  const ownerReferences = [{ apiVersion, kind, name: "owner", controller: true }];
  const spec = { volumes, containers: [{ name: "main", volumeMounts }] };
  return transformPod({ metadata: { ...metadata, ownerReferences }, spec }).hostDirectories;
}

describe("a pod's host directories", () => {
  for (const path of [
    "/data",
    "/mnt/disks/ssd0",
    "/var/lib/postgresql",
    "/tmp/db",
    "/mnt/kafka-logs",
    "/usr/local/var/db",
    "/devices",
    "/var/lib/docker/pgdata",
  ]) {
    it(`include ${path}`, () => assert.deepEqual(directoriesOf({ path: `${path}/` }), [path]));
  }

  const others = [
    "/ /tmp /dev/fuse /proc /sys/fs/cgroup /var/log/pods /etc/ssl/certs /run/containerd/containerd.sock /lib/modules",
    "/var/run/docker.sock /var/lib/kubelet/plugins/driver.longhorn.io /var/lib/k0s/kubelet/plugins /opt/app/certs",
    "/var/lib/rook/rook-ceph/log /var/lib/longhorn/unix-domain-socket",
  ];
  for (const path of others.join(" ").split(" ")) {
    it(`leave out ${path}`, () => assert.deepEqual(directoriesOf({ path }), []));
  }

  it("leave out what is mounted read-only, and sockets and devices wherever they are", () => {
    assert.deepEqual(directoriesOf({ path: "/data" }, { readOnly: true }), []);
    for (const type of ["Socket", "CharDevice", "BlockDevice"])
      assert.deepEqual(directoriesOf({ path: "/data", type }), []);
  });

  it("follow a subPath, and take a StatefulSet's logs for data", () => {
    assert.deepEqual(directoriesOf({ path: "/var/lib" }, { subPath: "mysql" }), ["/var/lib/mysql"]);
    assert.deepEqual(directoriesOf({ path: "/kafka/logs" }, { kind: "StatefulSet" }), ["/kafka/logs"]);
  });

  for (const path of ["/var/log/kafka", "/etc/gitlab", "/srv/pki", "/var/lib/kubelet/pv1"]) {
    it(`include ${path} only for a StatefulSet, and a volume there is on its host`, () => {
      assert.deepEqual([directoriesOf({ path }), directoriesOf({ path }, { kind: "StatefulSet" })], [[], [path]]);
      assert.equal(transformVolume({ metadata, spec: { hostPath: { path } } }).onHost, true);
    });
  }

  it("leave out what a node makes for itself, for a StatefulSet too", () => {
    const paths = "/etc/localtime /etc/ssl/certs /var/log /var/lib/kubelet/plugins/csi /var/lib/csi/sockets/proxy";
    for (const path of paths.split(" ")) assert.deepEqual(directoriesOf({ path }, { kind: "StatefulSet" }), []);
  });

  it("are none for an operator's agent that mounts the whole host", () => {
    const agent = { kind: "InstanceManager", apiVersion: "longhorn.io/v1beta2" };
    assert.deepEqual(directoriesOf({ path: "/var/lib/longhorn/metadata" }, { ...agent, also: [{ path: "/" }] }), []);
    assert.deepEqual(directoriesOf({ path: "/data" }, agent), ["/data"]);
  });
});

describe("a PersistentVolume", () => {
  const sources = [
    [{ local: { path: "/dev/sdb" } }, true],
    [{ hostPath: { path: "/mnt/data" } }, true],
    [{ hostPath: { path: "/var/log" } }, false],
    [{ nfs: { server: "nfs", path: "/data" } }, false],
  ];
  for (const [spec, onHost] of sources) {
    it(`of ${JSON.stringify(spec)} is ${onHost ? "" : "not "}on its host`, () => {
      assert.equal(transformVolume({ metadata, spec }).onHost, onHost);
    });
  }
});

describe("a Deployment's strategy", () => {
  const strategies = [
    [undefined, false],
    [{ type: "RollingUpdate", rollingUpdate: { maxSurge: "10%" } }, false],
    [{ type: "RollingUpdate", rollingUpdate: { maxSurge: 0 } }, true],
    [{ type: "RollingUpdate", rollingUpdate: { maxSurge: "0%" } }, true],
    [{ type: "Recreate" }, true],
  ];
  for (const [strategy, exclusive] of strategies) {
    it(`${JSON.stringify(strategy)} lets ${exclusive ? "one pod" : "two pods"} run`, () => {
      assert.equal(transformDeployment({ metadata, spec: { strategy, template: {} } }).neverSurges, exclusive);
    });
  }
});

describe("a Service", () => {
  it("has a load balancer only by its type, which selects nodes by labels with or without a value", () => {
    const annotations = { "loadbalancer.openstack.org/node-selector": "tier=edge, public" };
    const of = (type) => transformService({ metadata: { ...metadata, annotations }, spec: { type } }).loadBalancer;
    const nodes = [{ tier: "edge", public: "yes" }, { tier: "edge" }, { tier: "core", public: "" }];
    assert.deepEqual(
      nodes.map((labels) => matches(of("LoadBalancer").nodeSelector, labels)),
      [true, false, false],
    );
    assert.equal(of("NodePort"), undefined);
  });
});
