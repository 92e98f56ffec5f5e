// Spends the seventh tenth of each period of the clock in `tenth`. Usage: locked NANOSECONDS
#include <stdlib.h>
#include <time.h>

#include "target.h"

static uint64_t period;

// The scheduler's tick starts a millisecond, so other processes take most from the first tenths.
static int in_tenth(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (now.tv_sec * UINT64_C(1000000000) + now.tv_nsec) % period * 10 / period == 6;
}

static APART void tenth(void) {
    while (in_tenth())
        KEEP(burn(200));
}

static APART void rest(void) {
    while (!in_tenth())
        KEEP(burn(200));
}

int main(int argc, char **argv) {
    period = argc > 1 ? strtoull(argv[1], NULL, 10) : 1000000;
    ready();
    for (;;) {
        tenth();
        rest();
    }
}
