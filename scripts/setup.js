import { setUp } from "./setup/set-up.js";
import { parseFlags, reportingSetupErrors } from "./setup/shell.js";

await reportingSetupErrors(async () => {
  const options = parseFlags("setup", ["all", "current-pulumi"]);
  await setUp(options.all ? "all" : "product", { currentPulumi: options["current-pulumi"] });
  console.log('Ready. To use the tools by hand: export PATH="$PWD/.tools/bin:$PATH"');
});
