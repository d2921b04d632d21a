// Does nothing but call one function.
static volatile int sink;

__attribute__((noinline)) void tick(void) { sink++; }

int main(void) {
    for (int i = 0; i < 50000; i++) tick();
    return 0;
}
