#!/bin/sh
# Compiles and links through gcc's chain of programs.
set -eu
for index in $(seq 40); do
    echo "int f$index(int n) { int sum = 0; while (n--) sum += n * n % ($index + 1); return sum; }"
done >source.c
echo 'int puts(const char *); int main(void) { return puts("built") < f9(0); }' >>source.c
gcc -O2 -pipe source.c -o built
cksum built
./built | tee result
