#!/usr/bin/env bash
# Run the tests of the tools and of the gates on Windows' own Python, under Wine.
#
#     scripts/under_wine.sh [PYTEST_ARGUMENTS]
#
# It needs wine, micromamba and uv, and keeps its files in .tox/wine.
set -euo pipefail
cd "$(dirname "$0")/.."
work="$PWD/.tox/wine"
mkdir -p "$work"

[ -d "$work/python" ] ||
  micromamba create -qy -p "$work/python" --platform win-64 --override-channels -c conda-forge python=3.11
uv pip install -q --python-version 3.11 --python-platform x86_64-pc-windows-msvc \
  --target "$work/python/Lib/site-packages" --reinstall-package tensor-compat . pytest hypothesis

export WINEPREFIX="$work/prefix" WINEDEBUG=-all
export WINEDLLOVERRIDES=winedbg.exe=d # or else a crash waits for the debugger's window
[ $# -gt 0 ] || set -- -m "not slow" project releases scan versions
cd tests
# Python's standard streams must be pipes there.
true | wine "$work/python/python.exe" -m pytest -p no:cacheprovider "$@" 2>&1 | cat
