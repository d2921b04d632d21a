/* The second instruction has no line, as when a compiler merges the tails of two branches. */
__attribute__((naked)) int main(void) {
#line 7 "/src/merged.c"
    __asm__("nop");
#line 0
    __asm__("nop");
#line 9
    __asm__("ret");
}
