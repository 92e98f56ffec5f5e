// Has two functions with the same code, which a linker can fold into one. Only one is called.
#include "target.h"

static volatile int broken;
static volatile long total;

APART void called(long rounds) {
    while (rounds--)
        total += rounds;
}

APART void spare(long rounds) {
    while (rounds--)     // @dead
        total += rounds; // @dead
}

int main(void) {
    ready();
    for (;;) {
        called(100000); // @common
        if (broken)
            spare(7);
    }
}
