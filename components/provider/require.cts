/** The provider's entry. A destroy or a refresh runs no program, so the library's check of Node.js has not run. */
require("../../src/lib/require-node.cjs");

module.exports = require("./index.js") as unknown;
