# shellcheck shell=bash
# Some servers install release 0.1.0.

# shellcheck source=tests/ids/setup.sh
. tests/ids/setup.sh
