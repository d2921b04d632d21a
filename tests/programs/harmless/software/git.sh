#!/bin/sh
# Commits, repacks on several threads, and clones through pipes.
set -eu
export GIT_AUTHOR_NAME=test GIT_AUTHOR_EMAIL=test@example.com GIT_AUTHOR_DATE='1700000000 +0000'
export GIT_COMMITTER_NAME=test GIT_COMMITTER_EMAIL=test@example.com GIT_COMMITTER_DATE='1700000000 +0000'
rm -rf origin clone
git init -q -b main origin
for turn in 1 2 3; do
    seq "$turn" 30000 | split -l 1000 - origin/part
    git -C origin add .
    git -C origin commit -q -m "commit $turn"
done
git -C origin repack -adq --threads=4
git clone -q --no-local origin clone
git -C clone fsck
git -C clone log --format='%H %s' | tee result
git -C clone grep --threads=4 -c 77
