#!/bin/sh
# Usage: MILLISECONDS CHILD. Exits with 7 if the child timed out, and prints the seconds that passed.
started=$(date +%s%N)
timeout "$1e-3" "$2"
status=$?
echo $((($(date +%s%N) - started) / 1000000000))
exit $((status == 124 ? 7 : status))
