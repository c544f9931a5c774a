#!/usr/bin/env bash
# Usage: expect_output.sh TEXT COMMAND...
set -euo pipefail
"${@:2}" | diff <(printf '%s\n' "$1") -
