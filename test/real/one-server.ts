/** For clean-up.test.ts: boots one server with no cloud around it, and runs until it is stopped. */
import { existsSync, mkdtempSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { until } from "../sandbox/until.ts";
import { Hypervisor, HYPERVISOR_URL } from "./stack/hypervisor.ts";
import { stackCgroup } from "./stack/index.ts";

const disk = mkdtempSync(join(tmpdir(), "server-"));
new Hypervisor(disk, stackCgroup());
const ports = [{ mac: "02:00:00:00:00:02", address: "10.77.0.2" }];
const userData = btoa("#!/bin/sh\nmount -t tmpfs tmpfs /tmp && touch /booted && unshare -n sleep infinity\n");
const body = JSON.stringify({ id: "1", name: "one", imageId: "", disk, ports, userData });
for (const action of ["define", "start"]) await fetch(`${HYPERVISOR_URL}/${action}`, { method: "POST", body });
await until("the server to boot", () => existsSync(join(disk, "root/booted")));
console.log("The server runs.");
