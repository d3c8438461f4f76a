name: fleet
runtime:
  name: nodejs
  options:
    typescript: false
main: index.ts
