name: nodes
description: Adopts a Magnum cluster's workers, and replaces them when the image changes
runtime:
  name: python
  options:
    toolchain: pip
    virtualenv: venv
