/** The provider checks the Node.js version itself, because a destroy or a refresh does not load the library. */
require("../../src/lib/require-node.cjs");

module.exports = require("./index.js") as unknown;
