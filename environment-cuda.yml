# What a CUDA build adds to environment.yml, whose LibTorch and PyTorch `./run` then swaps for their CUDA builds.
dependencies:
  - cuda-version=12.9
  - cuda-nvcc
  - cuda-cudart-dev
  - cuda-nvml-dev
  # ATen's CUDA headers include these libraries' own.
  - libcublas-dev
  - libcusolver-dev
  - libcusparse-dev
