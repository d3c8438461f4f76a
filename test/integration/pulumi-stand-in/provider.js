import { once } from "node:events";
import { readFileSync, rmSync, writeFileSync } from "node:fs";

export function create(inputs) {
  writeFileSync(inputs.path, inputs.text);
  return { id: inputs.path, outs: inputs };
}

export function read(id, stored) {
  return { id, props: { ...stored, text: readFileSync(id, "utf8") } };
}

export async function update(id, _olds, news) {
  if (process.env.STAND_IN_HANGS) {
    console.log("hanging until the CLI dies");
    await once(process.stdin.resume(), "end");
    writeFileSync(id, "orphaned");
    process.exit(1);
  }
  return { outs: create(news).outs };
}

function remove(id) {
  rmSync(id);
}
export { remove as delete };
