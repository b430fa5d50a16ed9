#!/bin/sh
# Install the servers that Tephra supports into .tools, from conda-forge: Redis 7, Redis 8 and Valkey.
set -eu
tool=$(command -v micromamba || command -v mamba || command -v conda) || {
    echo "These tests install their servers with micromamba, mamba or conda. Install one of them." >&2
    exit 1
}
for wanted in redis7:redis-server=7 redis8:redis-server=8 valkey:valkey-server; do
    prefix=$PWD/.tools/${wanted%%:*} package=${wanted#*:}
    [ -x "$prefix/bin/${package%=*}" ] ||
        "$tool" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$package" >&2
done
