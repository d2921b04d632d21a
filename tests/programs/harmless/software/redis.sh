#!/bin/sh
# Loads a Redis server of its own on loopback, and has it fork to save.
set -eu
rm -f dump.rdb redis.sock
# It starts on a socket in this folder, so that only a port that it has bound itself is ever used.
redis-server --port 0 --bind 127.0.0.1 --unixsocket redis.sock --save '' --logfile redis.log &
server=$!
trap 'kill "$server" 2>/dev/null || true' EXIT
ask() { redis-cli -s redis.sock "$@"; }
until ask ping >/dev/null 2>&1; do
    kill -0 "$server"
    sleep 0.02
done
port=$((20000 + $$ % 10000))
until [ "$(ask config set port "$port")" = OK ]; do
    port=$((port + 1))
    [ "$port" -lt 31000 ]
done
redis-benchmark -h 127.0.0.1 -p "$port" -c 3 -n 4000 -t incr,lpush -q >/dev/null
ask bgsave
until [ -e dump.rdb ]; do sleep 0.02; done
ask get counter:__rand_int__ | tee result
ask llen mylist
ask shutdown nosave
wait "$server"
