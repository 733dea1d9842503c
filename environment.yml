# Everything that builds, tests, checks and benchmarks the project. `./run` installs it.
name: inr
channels:
  - conda-forge
dependencies:
  # API and basics
  - libgrpc=1.80
  - libprotobuf=6.33
  - libabseil=20260107
  - prometheus-cpp=1.3
  - cpp-httplib
  - nlohmann_json
  - cli11
  - indicators
  - openssl
  # Numerics
  - libtorch=2.10.0=cpu_mkl*
  - libhwy=1.4
  # Formats and state
  - libvips=8.18
  - glib  # libvips' headers include its own.
  - openexr=3.4
  - libarchive=3.8
  - libsqlite=3.54
  # Build
  - gxx_linux-64=14
  - cmake
  - ninja
  - ccache
  - mold
  - pkg-config
  - zlib
  - expat
  # Tests and checks
  - gtest
  - clang-tools=22
  - clang-22  # The compiler headers that clang-tidy parses with.
  - buf
  - ruff
  - mypy
  - pytest
  - grpcurl
  - safetensors
  - docker-compose
  # The benchmark's peer, and the demo's photograph
  - python=3.12
  - pytorch=2.10.0=cpu_mkl*
  - scikit-image
