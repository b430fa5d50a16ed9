#!/bin/sh
# Install what the Node.js example needs, and link Node.js 20 or newer into the folder $1.
set -eu
bin=$1
prefix=$PWD/.tools/node

have() { command -v "$1" >/dev/null 2>&1; }
usable() { have node && have npm && node -e 'process.exit(parseInt(process.versions.node) >= 20 ? 0 : 1)'; }

if ! usable; then
    for tool in micromamba mamba conda; do
        if [ ! -x "$prefix/bin/node" ] && have "$tool"; then
            echo "Installing Node.js into .tools with $tool" >&2
            "$tool" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge 'nodejs>=20' >&2 || true
        fi
    done
    PATH=$prefix/bin:$PATH
fi
if ! usable; then
    echo "Could not install Node.js. Put version 20 or newer and npm on PATH, and try again." >&2
    exit 1
fi
[ "$(command -v node)" -ef "$bin/node" ] || ln -sf "$(command -v node)" "$bin/node"
cd examples/consumers/node
npm install --silent --no-audit --no-fund --no-package-lock --ignore-scripts
