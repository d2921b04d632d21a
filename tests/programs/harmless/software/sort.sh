#!/bin/sh
# Sorts enough lines for GNU sort to use its threads.
set -eu
seq 300000 | rev >lines
LC_ALL=C sort --parallel=4 -S 100M lines >ordered
cksum ordered
LC_ALL=C sort -c ordered
echo sorted | tee result
