// One thread runs a library, and many others sleep. On a line of input, the last of those replaces
// the library with a second one at the same address, and answers `done`.
// Usage: swapper FIRST SECOND SLEEPERS
#include <dlfcn.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "target.h"

static void *library;
static void (*volatile run)(void);
static volatile int is_paused, is_asked_to_pause;

static void load(const char *path) {
    library = dlopen(path, RTLD_NOW);
    if (!library)
        exit(1);
    run = (void (*)(void))dlsym(library, "run");
}

static void *sleeper(void *unused) {
    KEEP(burn(500000));
    for (;;)
        pause();
    return unused;
}

static void *swap(void *second) {
    getchar();
    for (is_asked_to_pause = 1; !is_paused;)
        usleep(1000);
    dlclose(library);
    load(second);
    is_asked_to_pause = 0;
    puts("done");
    fflush(stdout);
    return sleeper(NULL);
}

int main(int argc, char **argv) {
    pthread_t thread;
    if (argc != 4)
        return 2;
    load(argv[1]);
    for (int count = atoi(argv[3]); count > 0; count--)
        pthread_create(&thread, NULL, sleeper, NULL);
    pthread_create(&thread, NULL, swap, argv[2]);
    ready();
    for (;;) {
        KEEP(burn(1000000)); // @common
        while (is_asked_to_pause)
            is_paused = 1;
        run();
    }
}
