#!/bin/sh
# Sets up on first use, under .leo/ in this checkout, then runs the leo command. See docs/install.md.
set -eu
root=$(dirname "$(readlink -f "$0")")

if [ -x /usr/bin/python3 ]; then
    python=/usr/bin/python3
elif ! python=$(command -v "${LEO_PYTHON:-python3}"); then
    if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
        echo "leo: Python is missing. Install it with: sudo apt-get install python3" >&2
        exit 1
    fi
    apt-get update >&2
    DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends python3 >&2
    python=/usr/bin/python3
fi
exec "$python" -S -B "$root/bootstrap/launcher.py" "$@"
