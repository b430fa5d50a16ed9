#!/bin/sh
# Install each supported Python into .tools/python-VERSION, for the packaging tests.
set -eu
. "$(dirname "$0")/common.sh"

for version in 3.11 3.12 3.13; do
    conda_python "$version" || "python$version" -c '' 2>/dev/null ||
        fail "Could not install Python $version. Put python$version or micromamba on PATH, and try again."
done
