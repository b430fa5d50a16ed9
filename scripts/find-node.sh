#!/bin/sh
# Install what the Node.js example needs, and link Node.js 20 or newer into the folder $1.
set -eu
. "$(dirname "$0")/common.sh"
bin=$1

usable() { have node && have npm && node -e 'process.exit(parseInt(process.versions.node) >= 20 ? 0 : 1)'; }

if ! usable && conda_install node node 'nodejs>=20'; then
    PATH=$PWD/.tools/node/bin:$PATH
fi
usable || fail "Could not install Node.js. Put version 20 or newer and npm on PATH, and try again."
[ "$(command -v node)" -ef "$bin/node" ] || ln -sf "$(command -v node)" "$bin/node"
cd examples/consumers/node
npm install --silent --no-audit --no-fund --no-package-lock --ignore-scripts
