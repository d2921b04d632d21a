// Two threads take turns under a condition variable. With -DOLD, the program is bound to glibc's first versions.
#include "scenario.h"
#include <spawn.h>
#include <sys/stat.h>

#ifdef OLD
#define BIND(name) __asm__(".symver " #name "," #name "@GLIBC_2.2.5")
BIND(pthread_cond_init);
BIND(pthread_cond_signal);
BIND(pthread_cond_broadcast);
BIND(pthread_cond_wait);
BIND(pthread_cond_timedwait);
BIND(pthread_cond_destroy);
BIND(posix_spawn);
#endif

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t changed;
static long turn;

static void *take_turns(void *second) {
    struct timespec far = {time(NULL) + 600, 0};
    for (int round = 0; round < 100; round++) {
        pthread_mutex_lock(&mutex);
        while (turn % 2 != (second != NULL))
            CHECK((second ? pthread_cond_wait(&changed, &mutex) : pthread_cond_timedwait(&changed, &mutex, &far)) == 0);
        turn++;
        work(50);
        CHECK((second ? pthread_cond_signal(&changed) : pthread_cond_broadcast(&changed)) == 0);
        pthread_mutex_unlock(&mutex);
    }
    return NULL;
}

static void turns(void) {
    turn = 0;
    pthread_cond_init(&changed, NULL);
    pthread_t other = start(take_turns, &turn, 0);
    take_turns(NULL);
    join(other);
    say("%ld turns, destroyed: %d\n", turn, pthread_cond_destroy(&changed));
}

// Only the old version gives a file with no #! line to the shell.
static void spawn_a_bare_script(void) {
    char *words[] = {"./bare", NULL};
    FILE *script = fopen(words[0], "w");
    CHECK(script && fputs("exit 5\n", script) >= 0 && fclose(script) == 0 && chmod(words[0], 0700) == 0);
    pid_t child;
    int error = posix_spawn(&child, words[0], NULL, NULL, words, environ);
    say("error %d, status %x\n", error, error ? 0 : status_of(child));
}

SCENARIOS(REPEATED(turns), ONCE(spawn_a_bare_script))
