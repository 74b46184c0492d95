# This workflow has not run yet. docs/contributing.md says what to set up on PyPI first.
name: publish

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - run: python -m pip install build twine tox tox-uv
      - run: python -m build
      - run: python -m twine check --strict dist/*
      - name: Check that the tag names this version
        run: test -f "dist/tensor_compat-${GITHUB_REF_NAME#v}-py3-none-any.whl"
      # The files are put aside first, so that nothing which the tests install can change them.
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/
      - name: Test the wheel that will be published
        run: python -m tox -e bare,current --installpkg dist/*.whl

  publish:
    needs: build
    runs-on: ubuntu-latest
    environment: pypi
    permissions:
      id-token: write # PyPI's trusted publishing takes this in place of a stored token
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist
          path: dist/
      - uses: pypa/gh-action-pypi-publish@release/v1
