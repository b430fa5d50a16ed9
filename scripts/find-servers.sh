#!/bin/sh
# Install the servers that Tephra supports into .tools, from conda-forge: Redis 7, Redis 8 and Valkey.
set -eu
. "$(dirname "$0")/common.sh"

conda_install redis7 redis-server redis-server=7 &&
    conda_install redis8 redis-server redis-server=8 &&
    conda_install valkey valkey-server valkey-server ||
    fail "Could not install Redis and Valkey from conda-forge. Install micromamba, put it on PATH, and try again."
