// Spends its time in the C library's qsort, on the main thread and on another.
#include <pthread.h>
#include <stdlib.h>

#include "target.h"

static int compare(const void *left, const void *right) {
    return *(const int *)left - *(const int *)right; // @common
}

static APART void sort(void) {
    int numbers[500];
    for (int at = 0; at < 500; at++)
        numbers[at] = at * 211 % 503;
    qsort(numbers, 500, sizeof *numbers, compare);
    KEEP(numbers);
}

static APART void *keep_sorting(void *unused) {
    for (;;)
        sort();
    return unused;
}

int main(void) {
    pthread_t thread;
    pthread_create(&thread, NULL, keep_sorting, NULL);
    ready();
    keep_sorting(NULL);
}
