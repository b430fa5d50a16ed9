#!/bin/sh
# Make sure that there is a redis-server on PATH or in the folder $1, where Tephra also looks.
set -eu
. "$(dirname "$0")/common.sh"
bin=$1

from_conda() {
    conda_install redis redis-server redis-server && ln -sf "$PWD/.tools/redis/bin/redis-server" "$bin/redis-server"
}

# redis-tools holds the server's program under another name, and unlike redis-server it starts no system service.
from_apt() {
    apt_install redis-tools && have redis-check-rdb && ln -sf "$(command -v redis-check-rdb)" "$bin/redis-server"
}

from_brew() { have brew && brew install redis >&2 && have redis-server; }

have redis-server || [ -x "$bin/redis-server" ] || from_conda || from_apt || from_brew ||
    fail "Could not install redis-server. Install Redis 7 or newer, put it on PATH, and try again."
