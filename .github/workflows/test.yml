name: test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tox:
    runs-on: ubuntu-22.04 # the last image with Python 3.7
    timeout-minutes: 30
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.13", env: "lint,bare,current" }
          - { python: "3.7", env: py37-torch1.0.1-ort0.5.0 }
          - { python: "3.7", env: py37-torch1.1.0-ort1.0.0 }
          - { python: "3.8", env: py38-torch1.4.0-ort1.6.0 }
          - { python: "3.8", env: py38-torch1.8.1-ort1.9.0 }
          - { python: "3.9", env: py39-torch1.12.1-ort1.12.1 }
          - { python: "3.10", env: py310-torch2.0.1-ort1.16.3 }
          - { python: "3.10", env: py310-torch2.1.2-ort1.19.2 }
          - { python: "3.11", env: py311-torch2.4.1-ort1.22.1 }
          - { python: "3.12", env: py312-torch2.13.0-ort1.23.2 }
          - { python: "3.13", env: py313-torch2.16.0-ort1.32.0 }
          - { python: "3.11", env: py311-ort1.23.2 }
          - { python: "3.7", env: py37-packaging20.0 }
          - { python: "3.7", env: native-py37-torch1.0.1 }
          - { python: "3.7", env: native-py37-torch1.1.0 }
          - { python: "3.8", env: native-py38-torch1.8.1 }
          - { python: "3.10", env: native-py310-torch2.1.2 }
          - { python: "3.13", env: native-py313-torch2.16.0 }
          - { python: "3.13", env: native-cxxapi }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - uses: actions/setup-python@v5 # the one that runs tox
        with:
          python-version: "3.13"
      - if: matrix.env == 'native-cxxapi'
        run: |
          for version in 1.20.1 1.24.2; do
            "$CONDA/bin/conda" create -y -p "$RUNNER_TEMP/ort-$version" \
              --override-channels -c conda-forge "onnxruntime-cpp=$version=*cpu*"
          done
          echo "ONNXRUNTIME_ROOT=$RUNNER_TEMP/ort-1.20.1:$RUNNER_TEMP/ort-1.24.2" >> "$GITHUB_ENV"
      - run: python -m pip install tox tox-uv
      - run: python -m tox -e "${{ matrix.env }}"
