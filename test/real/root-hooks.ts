import { cgroupVersion } from "./stack/cgroups.ts";
import { saveLogs } from "./stack/index.ts";

export const mochaHooks = {
  beforeAll() {
    console.log(`  The real stack runs under cgroup v${cgroupVersion()}.`);
  },
  afterEach() {
    // A test whose set-up has failed has no state.
    if (this.currentTest.state !== "passed") console.log(`      The logs are in ${saveLogs()}`);
  },
};
