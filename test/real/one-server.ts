/** For clean-up.test.ts: boots one server whose kubelet runs a static pod, with no cloud and no control plane. */
import { existsSync, mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { until } from "../sandbox/until.ts";
import { cgroupVersion } from "./stack/cgroups.ts";
import { KUBELET_CONFIG } from "./stack/control-plane.ts";
import { Hypervisor, HYPERVISOR_URL } from "./stack/hypervisor.ts";
import { stackCgroup } from "./stack/index.ts";
import { BUSYBOX_IMAGE, startRegistry } from "./stack/registry.ts";

const config = {
  ...KUBELET_CONFIG,
  staticPodPath: "/etc/kubernetes/manifests",
  authentication: { webhook: { enabled: false } },
  authorization: { mode: "AlwaysAllow" },
};
const container = {
  name: "main",
  image: BUSYBOX_IMAGE,
  command: ["sh", "-c", "touch /host/started; sleep infinity"],
  resources: { limits: { cpu: "1", memory: "64Mi" } },
  volumeMounts: [{ name: "host", mountPath: "/host" }],
};
const spec = { containers: [container], volumes: [{ name: "host", hostPath: { path: "/var" } }] };
const pod = { apiVersion: "v1", kind: "Pod", metadata: { name: "static" }, spec };
const userData = `#!/bin/sh
mkdir -p /var/lib/kubelet
echo '${JSON.stringify(pod)}' >/etc/kubernetes/manifests/pod.json
echo '${JSON.stringify(config)}' >/var/lib/kubelet/config.yaml
echo 'KUBELET_KUBEADM_ARGS="--kubeconfig= --bootstrap-kubeconfig="' >/var/lib/kubelet/kubeadm-flags.env
`;

const disk = mkdtempSync(join(tmpdir(), "server-"));
await startRegistry(join(disk, "registry"));
new Hypervisor(disk, stackCgroup());
const ports = [{ mac: "02:00:00:00:00:02", address: "10.77.0.2" }];
const body = JSON.stringify({ id: "1", name: "one", imageId: "", disk, ports, userData: btoa(userData) });
for (const action of ["define", "start"]) await fetch(`${HYPERVISOR_URL}/${action}`, { method: "POST", body });
await until("the pod to start", () => existsSync(join(disk, "root/var/started")), 600_000);
console.log(`The pod runs, under cgroup v${cgroupVersion()}.`);
