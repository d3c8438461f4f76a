/** Usage: child.ts CASE TIME_SCALE. One case to a process, so that none inherits another's heap or event loop. */
import { CASES } from "./cases.ts";

const [name, timeScale = "1"] = process.argv.slice(2);
const chosen = CASES.find((each) => each.name === name);
if (!chosen) throw new Error(`There is no case ${String(name)}.`);
const measurement = await chosen.measure(Number(timeScale));
if (process.send) process.send(measurement, () => process.disconnect());
else console.log(JSON.stringify(measurement));
