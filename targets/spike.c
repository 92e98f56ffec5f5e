// A lightly loaded service that compacts once, for a second of CPU time. It says when, and exits.
#include <time.h>
#include <unistd.h>

#include "target.h"

static double seconds(clockid_t clock) {
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

// A macro, so that the time is the function's own.
#define WORK(cpu_time)                                                                             \
    for (double end = seconds(CLOCK_THREAD_CPUTIME_ID) + (cpu_time);                               \
         seconds(CLOCK_THREAD_CPUTIME_ID) < end;)                                                  \
        for (uint64_t round = 0; round < 1000000; round++) KEEP(round * round)

APART static void serve(double pauses) {
    for (int request = 0; request < 20; request++) {
        WORK(0.01);
        usleep(pauses / 20 * 1e6);
    }
}

APART static void compact(void) {
    WORK(1.0); // @compact
}

int main(void) {
    ready();
    serve(1.5);
    double start = seconds(CLOCK_REALTIME);
    compact();
    double end = seconds(CLOCK_REALTIME);
    // However long the spike took on a busy machine, it is the lesser part of the run.
    serve(2 * (end - start));
    printf("spike %.3f %.3f\n", start, end);
}
