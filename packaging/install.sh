#!/bin/sh
# Installs this unpacked tarball. Usage: ./install.sh [PG_CONFIG]
set -eu

pg_config=${1:-pg_config}
here=$(dirname "$0")
install -m 755 "$here"/lib/* "$("$pg_config" --pkglibdir)"
install -m 644 "$here"/extension/* "$("$pg_config" --sharedir)/extension"
plain=$("$pg_config" --sharedir)/shardid/plain
install -d -m 755 "$plain"
install -m 644 "$here"/plain/* "$plain"
bindir=$("$pg_config" --bindir)
install -m 755 "$here"/bin/* "$bindir"
echo "Installed, with the command $bindir/shardid. In a database, run: CREATE EXTENSION shardid;"
