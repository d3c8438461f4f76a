const MAX_DETAIL_LENGTH = 600;

/** Mocha's usual report, closed by the lines that .ci/run repeats and adds up. */
module.exports = class TallyReporter extends module.require("mocha").reporters.Spec {
  constructor(runner, options) {
    super(runner, options);
    // On exit, so that the lines also follow whatever a global teardown prints.
    process.once("exit", () => {
      for (const test of this.failures) {
        const place = /test\/\S+?:\d+/.exec(test.err.stack ?? "")?.[0] ?? "";
        const detail = `${place} ${test.err.message}`.replace(/\s+/g, " ").slice(0, MAX_DETAIL_LENGTH);
        console.log(`Failed test: ${test.fullTitle()}: ${detail}`);
      }
      const { passes, failures, pending } = runner.stats;
      console.log(`${passes} passed, ${failures} failed${pending > 0 ? `, ${pending} skipped` : ""}`);
    });
  }
};
