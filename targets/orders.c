// Is busy on one thread, and on another does what each line of its input says, and answers `done`.
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "target.h"

static volatile long audits, shift, *volatile nowhere, totals[8];

static inline __attribute__((always_inline)) void audit(long amount) {
    audits += amount; // @inlined
}

static APART void refund(void) {
    totals[0]--; // @refund
    // This line has no code. @comment
    audit(2);
}

static APART void cancel(void) {
    audit(3);
    totals[1]--;
}

static APART void crash(void) {
    totals[2]++; // @before-fault
    *nowhere = 1;
    totals[3]++; // @after-fault
}

static APART void night_work(long turn) {
    if (turn % 3 == 0)
        totals[4]++; // @night
    if (turn % 500 == 7)
        totals[5] += 2; // @seldom
}

static void *work(void *unused) {
    for (long turn = 0;; turn++) {
        KEEP(burn(5000));
        if (shift)
            night_work(turn);
    }
    return unused;
}

int main(void) {
    pthread_t worker;
    pthread_create(&worker, NULL, work, NULL);
    ready();
    for (char line[32]; fgets(line, sizeof line, stdin); fflush(stdout)) {
        if (!strcmp(line, "refund\n"))
            refund();
        else if (!strcmp(line, "cancel\n"))
            cancel();
        else if (!strcmp(line, "crash\n"))
            crash();
        else if (!strcmp(line, "night\n"))
            shift = 1;
        puts("done");
    }
}
