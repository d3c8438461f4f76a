import { join } from "node:path";
import { checkout } from "./setup/layout.js";
import { reportingSetupErrors, run, SetupError } from "./setup/shell.js";

// The settings are those of the build, so that these checks reuse what it has compiled.
const options = { cwd: join(checkout.root, "terraform"), env: { ...process.env, CGO_ENABLED: "0" } };

await reportingSetupErrors(() => {
  const gofmt = join(run("go", ["env", "GOROOT"], options).trim(), "bin/gofmt");
  const unformatted = run(gofmt, ["-l", "."], options);
  if (unformatted) throw new SetupError(`run "gofmt -w terraform", which would change:\n${unformatted}`);
  run("go", ["vet", "./..."], options);
  run("errcheck", ["./..."], options);
});
