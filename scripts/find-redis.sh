#!/bin/sh
# Make sure that there is a redis-server on PATH or in the folder $1, where Tephra also looks.
set -eu
bin=$1
prefix=$PWD/.tools/redis

have() { command -v "$1" >/dev/null 2>&1; }

from_conda() {
    for tool in micromamba mamba conda; do
        if [ ! -x "$prefix/bin/redis-server" ] && have "$tool"; then
            echo "Installing redis-server into .tools with $tool" >&2
            "$tool" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge redis-server >&2 || true
        fi
    done
    [ -x "$prefix/bin/redis-server" ] && ln -sf "$prefix/bin/redis-server" "$bin/redis-server"
}

# redis-tools holds the server's program under another name, and unlike redis-server it starts no system service.
from_apt() {
    have apt-get || return 1
    echo "Installing redis-tools with apt" >&2
    sudo=
    [ "$(id -u)" = 0 ] || sudo=sudo
    $sudo apt-get update --quiet >&2 || true
    $sudo env DEBIAN_FRONTEND=noninteractive apt-get install --yes --quiet redis-tools >&2 || return 1
    have redis-check-rdb && ln -sf "$(command -v redis-check-rdb)" "$bin/redis-server"
}

from_brew() { have brew && brew install redis >&2 && have redis-server; }

if have redis-server || [ -x "$bin/redis-server" ] || from_conda || from_apt || from_brew; then
    exit 0
fi
echo "Could not install redis-server. Install Redis 7 or newer, put it on PATH, and try again." >&2
exit 1
