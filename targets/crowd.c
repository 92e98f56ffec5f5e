// Does the same work in `steady`, on the main thread, and in `brief`, on other threads in turn.
// Usage: crowd THREADS, where 0 starts a new thread for each turn and -1 a new process.
#include <pthread.h>
#include <semaphore.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "target.h"

// A few tenths of a millisecond.
enum { ROUNDS = 250000 };

static sem_t done;

static APART void steady(void) {
    KEEP(burn(ROUNDS));
}

static APART void *brief(void *unused) {
    KEEP(burn(ROUNDS));
    return unused;
}

static void *take_turns(void *turn) {
    while (sem_wait(turn) == 0) {
        brief(NULL);
        sem_post(&done);
    }
    return NULL;
}

static pthread_t start(void *(*function)(void *), void *argument) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 64 << 10);
    if (pthread_create(&thread, &attributes, function, argument) != 0)
        abort();
    return thread;
}

int main(int argc, char **argv) {
    int threads = argc > 1 ? atoi(argv[1]) : 2000;
    sem_t *turns = calloc(threads > 0 ? threads : 1, sizeof *turns);
    sem_init(&done, 0, 0);
    for (int index = 0; index < threads; index++) {
        sem_init(&turns[index], 0, 0);
        start(take_turns, &turns[index]);
    }
    ready();
    for (unsigned long turn = 0;; turn++) {
        steady();
        if (threads > 0) {
            sem_post(&turns[turn % threads]);
            sem_wait(&done);
        } else if (threads == 0) {
            pthread_join(start(brief, NULL), NULL);
        } else if (fork() == 0) {
            _exit(brief(NULL) != NULL);
        } else {
            wait(NULL);
        }
    }
}
