// A library that follows which mutexes each thread holds, as a race detector does.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <pthread.h>

static __thread int held;

static int forward(const char *name, pthread_mutex_t *mutex, int change) {
    int result = ((int (*)(pthread_mutex_t *))dlsym(RTLD_NEXT, name))(mutex);
    if (result == 0) held += change;
    return result;
}

int pthread_mutex_lock(pthread_mutex_t *mutex) { return forward(__func__, mutex, 1); }
int pthread_mutex_trylock(pthread_mutex_t *mutex) { return forward(__func__, mutex, 1); }
int pthread_mutex_unlock(pthread_mutex_t *mutex) { return forward(__func__, mutex, -1); }

int locks_held(void) { return held; }
