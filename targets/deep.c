// Works at the bottom of a recursion, in frames of 224 bytes. Usage: deep [FRAMES]
#include <stdlib.h>

#include "target.h"

static APART void bottom(void) {
    KEEP(burn(5000000));
}

static APART void descend(int frames) {
    char locals[208];
    if (frames > 1)
        descend(frames - 1); // @recursion
    else
        bottom();
    KEEP(locals);
}

int main(int argc, char **argv) {
    int frames = argc > 1 ? atoi(argv[1]) : 250;
    ready();
    for (;;)
        descend(frames);
}
