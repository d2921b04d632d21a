#!/bin/sh
# Pipelines, traps, background jobs and exit statuses.
{
    trap 'echo trapped URG' URG
    trap 'echo trapped USR1' USR1
    for turn in 1 2 3 4 5; do
        (exit "$turn") &
        wait $!
        echo "status $?: $(seq "${turn}000" | tac | head -n 1)"
        kill -URG $$
        kill -USR1 $$
    done
    sleep 100 &
    kill -KILL $!
    wait $! 2>/dev/null
    echo "killed $?"
    env --list-signal-handling true 2>&1
} >result
cat result
