#!/bin/sh
# Builds the Rust cases as $PROGRAM, with the DWARF version that Debian's Coz reads.
set -eu
cd "$REPOSITORY"
folder=target/accuracy-cases
cargo rustc --quiet --release --target-dir "$folder" -p accuracy-cases --example accuracy_case -- \
    -C debuginfo=2 -C dwarf-version=4 -C strip=none
cp "$folder/release/examples/accuracy_case" "$PROGRAM"
