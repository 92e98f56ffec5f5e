// Two libraries for swapper.c with the same layout: in one, `run` calls `left`, and in the other
// `right`. Build it with -shared -fPIC -DSIDE=0 or 1.
#include "target.h"

static const volatile int side = SIDE;

static APART void left(void) {
    KEEP(burn(1000000));
}

static APART void right(void) {
    KEEP(burn(1000001));
}

void run(void) {
    if (side)
        right();
    else
        left();
    KEEP(0);
}
