# shellcheck shell=bash
# The pools' tests start from release 0.1.0 too.

# shellcheck source=tests/ids/setup.sh
. tests/ids/setup.sh
