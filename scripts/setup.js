import { parseArgs } from "node:util";
import { setUp } from "./setup/set-up.js";
import { reportingSetupErrors, SetupError } from "./setup/shell.js";

function parseOptions() {
  try {
    return parseArgs({ options: { all: { type: "boolean" }, "current-pulumi": { type: "boolean" } } }).values;
  } catch (error) {
    throw new SetupError(`${error.message}. Usage: npm run setup [-- [--all] [--current-pulumi]]`);
  }
}

await reportingSetupErrors(async () => {
  const options = parseOptions();
  await setUp(options.all ? "all" : "product", { currentPulumi: options["current-pulumi"] });
  console.log('Ready. To use the tools by hand: export PATH="$PWD/.tools/bin:$PATH"');
});
