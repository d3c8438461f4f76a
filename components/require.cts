/** The library's entry for `require`. An old Node.js cannot require an ES module, so the check has to come before. */
require("../src/lib/require-node.cjs");

module.exports = require("./index.js") as unknown;
