// Works for -DMILLISECONDS of CPU time in the function that -DRUNS names, and never in the other.
#include <time.h>

#include "target.h"

APART void first(void) {
    KEEP(burn(100001));
}

APART void second(void) {
    KEEP(burn(100002));
}

void (*volatile chosen)(void) = RUNS;

int main(void) {
    while (clock() < MILLISECONDS * (CLOCKS_PER_SEC / 1000))
        chosen();
}
