name: options
runtime:
  name: nodejs
  options:
    typescript: false
main: index.ts
