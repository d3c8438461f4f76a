name: guarded
runtime:
  name: nodejs
  options:
    typescript: false
main: index.ts
