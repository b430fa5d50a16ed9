#!/bin/sh
# Install each supported Python into .tools/python-VERSION, for the packaging tests.
set -eu
for version in 3.11 3.12 3.13; do
    prefix=$PWD/.tools/python-$version
    for tool in micromamba mamba conda; do
        if [ ! -x "$prefix/bin/python" ] && command -v "$tool" >/dev/null 2>&1; then
            echo "Installing Python $version into .tools with $tool" >&2
            "$tool" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
                "python=$version" pip >&2 || true
        fi
    done
    if [ ! -x "$prefix/bin/python" ] && ! "python$version" -c '' 2>/dev/null; then
        echo "Could not install Python $version. Put python$version or micromamba on PATH, and try again." >&2
        exit 1
    fi
done
