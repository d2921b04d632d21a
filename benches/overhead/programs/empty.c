/* The cheapest call into a shared library. */
int empty_call(const char *label) {
    (void)label;
    return -1;
}
