name: stand-in
runtime:
  name: nodejs
  options:
    typescript: false
main: index.ts
