/* GCC gives `checked` a cold part, and `_reserved` has an implementation's name. */
#include <stdio.h>

__attribute__((cold, noinline)) void complain(int value) { printf("%d\n", value); }

__attribute__((noinline)) int checked(int value) {
    if (value > 100) {
        complain(value);
        complain(-value);
    }
    return value * 3;
}

__attribute__((noinline)) int _reserved(int value) { return value + 7; }

int main(int count, char **arguments) { return checked(count) + _reserved(arguments != 0) - 11; }
