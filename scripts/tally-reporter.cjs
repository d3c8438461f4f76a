/** Mocha's usual report, closed by the line that .ci/run adds up. */
module.exports = class TallyReporter extends module.require("mocha").reporters.Spec {
  constructor(runner, options) {
    super(runner, options);
    // On exit, so that the line also follows whatever a global teardown prints.
    process.once("exit", () => {
      const { passes, failures, pending } = runner.stats;
      console.log(`${passes} passed, ${failures} failed${pending > 0 ? `, ${pending} skipped` : ""}`);
    });
  }
};
