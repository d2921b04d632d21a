// Two functions in assembly with no unwind tables, which keep no frame pointer. The first takes twice as long.
#define BARE(name)                                                                                                   \
    void name(long turns);                                                                                           \
    __asm__(".text\n.p2align 4\n" #name ": push %rbp\nmov $3, %ebp\n1: imul %rbp, %rbp\ndec %rdi\njnz 1b\npop %rbp\nret")

BARE(first);
BARE(second);

int main(void) {
    for (int round = 0; round < 200; round++) first(2000000), second(1000000);
}
