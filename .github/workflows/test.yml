# This workflow has not run yet.
name: test

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  list:
    runs-on: ubuntu-latest
    outputs:
      envs: ${{ steps.list.outputs.envs }}
    steps:
      - uses: actions/checkout@v6
      - run: pipx install tox && pipx inject tox tox-uv
      - id: list
        shell: bash
        # Combined coverage needs every row in one folder, so it is left to `tox -m matrix`.
        run: |
          envs=$({ tox list -q --no-desc -d; tox list -q --no-desc -m matrix native; printf '%s\n' ecosystem ecosystem-oldest megatron-newest example; } |
            grep -vx -e erase -e coverage | jq -Rnc '[inputs] | unique')
          echo "envs=$envs" >> "$GITHUB_OUTPUT"

  tox:
    needs: list
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        env: ${{ fromJSON(needs.list.outputs.envs) }}
    env:
      TOXENV: ${{ matrix.env }}
    steps:
      - uses: actions/checkout@v6
      - id: python
        run: |
          [[ $TOXENV =~ py3([0-9]+) ]] && minor=${BASH_REMATCH[1]} || minor=11
          if [[ $TOXENV == megatron-newest ]]; then minor=12; fi
          echo "version=3.$minor" >> "$GITHUB_OUTPUT"
      - if: steps.python.outputs.version != '3.7'
        uses: actions/setup-python@v6
        with:
          python-version: ${{ steps.python.outputs.version }}
      - if: steps.python.outputs.version == '3.7' # which current runners do not have
        run: |
          "$CONDA/bin/conda" create -y -p "$RUNNER_TEMP/python" \
            --override-channels -c conda-forge python=3.7
          echo "$RUNNER_TEMP/python/bin" >> "$GITHUB_PATH"
      - uses: actions/setup-python@v6 # the one that runs tox
        with:
          python-version: "3.13"
      - if: startsWith(matrix.env, 'ecosystem') # for DeepSpeed's NVMe offload
        run: sudo apt-get update && sudo apt-get install -y libaio-dev
      - if: matrix.env == 'native-cxxapi'
        run: |
          for version in 1.20.1 1.24.2; do
            "$CONDA/bin/conda" create -y -p "$RUNNER_TEMP/ort-$version" \
              --override-channels -c conda-forge "onnxruntime-cpp=$version=*cpu*"
          done
          echo "ONNXRUNTIME_ROOT=$RUNNER_TEMP/ort-1.20.1:$RUNNER_TEMP/ort-1.24.2" >> "$GITHUB_ENV"
      - run: python -m pip install tox tox-uv
      - run: python -m tox

  # The slow tests start ranks, which use Linux's loopback interface and inherited pipes.
  other-systems:
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        os: [windows-2025, macos-15]
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install tox tox-uv
      - run: tox -e current -- -m "not slow and not native" clipping feeds pooling project releases scalars scan sizes versions

  index:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install .
      - run: python scripts/index_release.py --check

  nightly:
    if: github.event_name == 'schedule' || github.event_name == 'workflow_dispatch'
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install . pytest hypothesis numpy ml_dtypes mypy onnxruntime
      # Each project's own index of nightlies.
      - run: python -m pip install --pre torch --index-url https://download.pytorch.org/whl/nightly/cpu
      - run: >
          python -m pip install --pre --upgrade --no-deps onnxruntime
          --index-url https://aiinfra.pkgs.visualstudio.com/PublicPackages/_packaging/ORT-Nightly/pypi/simple/
      - run: tensor-compat --check && python -m pytest
        working-directory: tests
