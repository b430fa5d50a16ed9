#!/bin/sh
# Make sure that there is a Chromium or Chrome for the browser tests: in $CHROMIUM, on PATH, or in the folder $1.
set -eu
. "$(dirname "$0")/common.sh"
bin=$1

found() { [ -n "${CHROMIUM:-}" ] || have chromium || have chromium-browser || have google-chrome || [ -x "$bin/chromium" ]; }

# It needs some hundred system libraries, so it is installed as a package and not into .tools.
from_apt() { apt_install chromium fonts-dejavu-core && have chromium; }

from_applications() {
    program="/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"
    [ -x "$program" ] && printf '#!/bin/sh\nexec "%s" "$@"\n' "$program" >"$bin/chromium" && chmod +x "$bin/chromium"
}

found || from_applications || from_apt ||
    fail "Could not install Chromium. Install it or Chrome, put it on PATH or in CHROMIUM, and try again."
