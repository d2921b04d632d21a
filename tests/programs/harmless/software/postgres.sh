#!/bin/sh
# PostgreSQL under load, on a socket in a folder of its own. Its processes wake one another with SIGURG.
set -eu
folder=$(mktemp -d)
trap 'rm -rf "$folder"' EXIT
for bin in /usr/lib/postgresql/*/bin; do PATH=$bin:$PATH; done
export PGHOST="$folder" PGUSER=tester PGDATABASE=postgres LC_ALL=C
initdb --no-sync -A trust -U tester "$folder/data" >/dev/null
postgres -D "$folder/data" -k "$folder" -c listen_addresses= -c fsync=off 2>log &
server=$!
until pg_isready -q; do
    kill -0 "$server"
    sleep 0.05
done
grep -c memfd:rocprofsys "/proc/$server/maps" >joined || true
pgbench -i -q 2>/dev/null
pgbench -n -c 4 -t 200 >/dev/null
psql -Atc "select count(*) || ' transactions' from pgbench_history" | tee result
kill -INT "$server"
wait "$server"
