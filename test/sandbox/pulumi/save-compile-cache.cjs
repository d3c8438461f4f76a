// Node saves its compile cache on exit, which a plugin never reaches: the CLI kills it. So save as we go.
setInterval(process.getBuiltinModule("node:module").flushCompileCache, 500).unref();
