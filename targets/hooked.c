// Redirects a function by writing a jump over its start, as mocking libraries do, and calls it.
#include <string.h>
#include <sys/mman.h>

#include "target.h"

APART void original(void) {
    KEEP(burn(100001)); // @dead
}

APART void substitute(void) {
    KEEP(burn(100002)); // @common
}

int main(void) {
    char *start = (char *)original, *page = (char *)((uintptr_t)start & -4096);
    int32_t distance = (char *)substitute - (start + 5);
    mprotect(page, 4096, PROT_READ | PROT_WRITE | PROT_EXEC);
    start[0] = '\xe9';
    memcpy(start + 1, &distance, sizeof distance);
    mprotect(page, 4096, PROT_READ | PROT_EXEC);
    ready();
    for (;;)
        original();
}
