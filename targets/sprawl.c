// Two threads work through 1,000 functions until the input ends, and check every result. New code
// keeps coming into use. Each line of input is answered with the number of passes so far, and with
// whether the code in memory is as in the file. Some lines also run code that nothing else does:
// `rare`; `fork` and then `poke`; `load LIBRARY` and then `call`.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "target.h"

#define TEN(M, p) M(p##0) M(p##1) M(p##2) M(p##3) M(p##4) M(p##5) M(p##6) M(p##7) M(p##8) M(p##9)
#define HUNDRED(M, p) \
    TEN(M, p##0) TEN(M, p##1) TEN(M, p##2) TEN(M, p##3) TEN(M, p##4) \
    TEN(M, p##5) TEN(M, p##6) TEN(M, p##7) TEN(M, p##8) TEN(M, p##9)
#define ALL(M) \
    HUNDRED(M, 10) HUNDRED(M, 11) HUNDRED(M, 12) HUNDRED(M, 13) HUNDRED(M, 14) \
    HUNDRED(M, 15) HUNDRED(M, 16) HUNDRED(M, 17) HUNDRED(M, 18) HUNDRED(M, 19)

#define DEFINE(n) \
    static unsigned step##n(unsigned value) { \
        if (value % 7 == n % 7) { \
            value += n; \
            KEEP(value); \
        } \
        return value * 3; \
    }
#define NAME(n) step##n,
ALL(DEFINE)
static unsigned (*const steps[])(unsigned) = {ALL(NAME)};
enum { FIRST = 1000, STEPS = sizeof steps / sizeof *steps };

static atomic_ulong passes;
static volatile int sink;

static void *work(void *unused) {
    for (unsigned value = 1;; passes++) {
        for (unsigned index = 0; index < STEPS && index <= passes / 64; index++) {
            unsigned number = FIRST + index, expected = (value + (value % 7 == number % 7) * number) * 3;
            if ((value = steps[index](value)) != expected)
                abort();
        }
        if (passes % 64 == 0)
            usleep(100);
    }
}

APART static void rare(void) {
    sink = 1; // @rare
}

APART static void in_child(void) {
    sink = 2; // @in_child
}

APART void unused(void) {
    sink = 3; // @dead
}

static const char *code_state(void) {
    extern char __executable_start[], _init[], _fini[];
    size_t size = _fini - _init;
    char *file = malloc(size);
    // gcc and GNU ld put code at the same offset in the file as in memory.
    ssize_t got = pread(open("/proc/self/exe", O_RDONLY), file, size, _init - __executable_start);
    return got == (ssize_t)size && !memcmp(file, _init, size) ? "intact" : "changed";
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, work, NULL);
    pthread_create(&thread, NULL, work, NULL);
    printf("ready %d\n", getpid());
    fflush(stdout);
    int to_child[2] = {-1, -1};
    int (*entry)(int) = NULL;
    for (char line[4096]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        line[strcspn(line, "\n")] = 0;
        if (!strcmp(line, "rare"))
            rare();
        if (!strncmp(line, "load ", 5))
            entry = dlsym(dlopen(line + 5, RTLD_NOW), "entry");
        for (int round = 0; entry && !strcmp(line, "call") && round < 100000; round++)
            entry(1);
        if (!strcmp(line, "fork") && pipe(to_child) == 0 && fork() == 0) {
            close(to_child[1]);
            while (read(to_child[0], line, 1) == 1)
                in_child();
            _exit(0);
        }
        if (!strcmp(line, "poke"))
            sink = write(to_child[1], "", 1);
        printf("%lu %s\n", passes, code_state());
    }
    return 0;
}
