// A library for host.c. Build it with -shared -fPIC -DWORK=name.
#include "target.h"

static APART void WORK(uint64_t rounds) {
    KEEP(burn(rounds)); // @common
}

void run(void) {
    WORK(10000000);
    KEEP(0);
}
