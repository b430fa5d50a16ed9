#!/bin/sh
# Install zsh and fish into .tools/shells, from conda-forge, for the tests of completion.
set -eu
prefix=$PWD/.tools/shells

installed() { [ -x "$prefix/bin/zsh" ] && [ -x "$prefix/bin/fish" ]; }

for tool in micromamba mamba conda; do
    if ! installed && command -v "$tool" >/dev/null 2>&1; then
        echo "Installing zsh and fish into .tools with $tool" >&2
        "$tool" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge zsh fish >&2 || true
    fi
done
installed && exit 0
echo "Could not install zsh and fish from conda-forge. Install micromamba, put it on PATH, and try again." >&2
exit 1
