name: cluster
description: A Magnum cluster behind a load balancer, whose workers roll with their image
main: index.ts
runtime:
  name: nodejs
  options:
    typescript: false # Node runs the file itself
