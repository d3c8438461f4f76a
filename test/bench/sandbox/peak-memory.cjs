// Preloaded into Pulumi's Node processes. Pulumi kills its provider, so the peak is written as it goes, not at exit.
if (process.argv[1]?.includes("dynamic-provider")) {
  const { appendFileSync } = process.getBuiltinModule("node:fs");
  setInterval(() => appendFileSync(process.env.BENCH_PEAK_FILE, `${process.resourceUsage().maxRSS}\n`), 250).unref();
}
