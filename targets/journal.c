// Waits for a line. Then it is busy, and after each 0.5 s of CPU time calls the next of 200
// functions, each of which appends to a file.
#include <fcntl.h>
#include <time.h>
#include <unistd.h>

#include "target.h"

static volatile long wakings;
static int journal;

#define TEN(each, n) \
    each(n##0) each(n##1) each(n##2) each(n##3) each(n##4) \
    each(n##5) each(n##6) each(n##7) each(n##8) each(n##9)
#define HUNDRED(each, n) \
    TEN(each, n##0) TEN(each, n##1) TEN(each, n##2) TEN(each, n##3) TEN(each, n##4) \
    TEN(each, n##5) TEN(each, n##6) TEN(each, n##7) TEN(each, n##8) TEN(each, n##9)
#define DEFINE(n) \
    static APART void entry##n(void) { \
        KEEP(lseek(journal, 0, SEEK_END)); \
        KEEP(write(journal, #n, 3)); \
        KEEP(fsync(journal)); \
    }
#define LIST(n) entry##n,

HUNDRED(DEFINE, 1)
HUNDRED(DEFINE, 2)
static void (*const entries[])(void) = {HUNDRED(LIST, 1) HUNDRED(LIST, 2)};

static APART void await_line(void) {
    char line[16];
    KEEP(read(0, line, sizeof line));
}

// A call through a pointer proves nothing of the function that it calls.
static void (*volatile const wait_for)(void) = await_line;

static APART void wake(void) {
    wait_for();
    KEEP(getpid());
    wakings++; // @woken
}

static void (*volatile const prepare)(void) = wake;

int main(void) {
    journal = open("/dev/null", O_WRONLY);
    ready();
    prepare();
    for (long written = 0;;) {
        KEEP(burn(100000));
        if (clock() / (CLOCKS_PER_SEC / 2) > written)
            entries[written++ * 37 % 200]();
    }
}
