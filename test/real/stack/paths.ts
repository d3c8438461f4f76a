import { realpathSync } from "node:fs";
import { join } from "node:path";
import { CHECKOUT } from "../../sandbox/pulumi/environment.ts";

export const TOOLS = realpathSync(join(CHECKOUT, ".tools"));
export const SYSTEM_PATH = "/usr/sbin:/usr/bin:/sbin:/bin";
export const PYTHON_ENVIRONMENT = join(TOOLS, "real-openstack");
export const PYTHON_SCRIPTS = join(import.meta.dirname, "python");
