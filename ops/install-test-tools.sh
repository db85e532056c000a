#!/bin/sh
# Installs the programs that some tests need from Debian's packages, where they are missing.
set -eu

missing=""
for pair in chromium:chromium pgbouncer:pgbouncer promtool:prometheus strace:strace ip:iproute2; do
    PATH="$PATH:/usr/sbin" command -v "${pair%:*}" >/dev/null || missing="$missing ${pair#*:}"
done
[ -n "$missing" ] || exit 0

if [ "$(id -u)" != 0 ] || ! command -v apt-get >/dev/null; then
    echo "Not installed, so their tests will skip:$missing" >&2
    exit 0
fi
apt-get update -qq
# shellcheck disable=SC2086
DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends $missing >/dev/null
