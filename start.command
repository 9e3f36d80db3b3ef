#!/bin/sh
# Double-click this file on a Mac to set up and start CellQC.
exec python3 "$(dirname "$0")/start.py" "$@"
