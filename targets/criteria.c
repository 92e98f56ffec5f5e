// Functions whose coverage by each criterion is worked out by hand in tests/live/exact/criteria.rs.
// It is C and C++ alike. Given an argument, it repeats its calls for ever.
#include <pthread.h>
#include <setjmp.h>
#include <stdio.h>

static volatile int sink;
static jmp_buf back;
static int repeats;

int five(int a, int b, int c, int d, int e) {
    if ((((a || b) && c) || d) && e)
        return 1;
    return 0;
}

int value(int a, int b) {
    return a && !b; // @value
}

void nested(int a, int b) {
    if (a) if (b) sink = 1;
}

int sum(int n) {
    int total = 0; // @total
    for (int i = 0; i < n; i++) // @sum
        total += i;
    return total; // @result
}

void stops(int n, int stop) {
    while (n > 0 && sink < 99) {
        if (n == stop)
            break;
        n--;
    }
}

void at_least_once(int n) {
    do
        n--;
    while (n > 0);
}

void jumps(int n) {
again:
    n--;
    if (n > 0)
        goto again;
}

int recursive(int depth) {
    int calls = 1;
    for (int i = 0; i < depth; i++)
        calls += recursive(depth - 1 - i);
    return calls;
}

int cases(int kind, double x) {
    switch (kind) {
    case 1:
    case 2:
        return 5;
    case 9:
        return 6;
    }
    if (x == 1.5)
        return 7;
    return 8;
}

void shared(int a, int b) {
    if (a && b)
        sink = 2;
}

void *thread(void *is_first) {
    for (int i = 0; i < 300 || repeats; i = repeats ? 0 : i + 1)
        shared(is_first != 0, is_first != 0);
    return 0;
}

void fail(int really) {
    if (really)
#ifdef __cplusplus
        throw 1;
#else
        longjmp(back, 1);
#endif
}

int recovers(int really) {
    volatile int state = 1;
#ifdef __cplusplus
    try {
#else
    if (!setjmp(back)) {
#endif
        fail(really);
        state = 2; // @skipped
#ifdef __cplusplus
    } catch (...) {
#endif
    }
    return state; // @state
}

// Its calls share a frame. The start of one and the end of the next make walks that none has made.
int splices(int set, int leave) {
    int x = 0;
    if (set)
        x = 1;
    for (int i = 0; i < 1; i++)
        if (leave)
            return 0;
    return x;
}

int calls(void) {
    five(1, 0, 1, 0, 1), five(0, 1, 1, 0, 1), five(1, 0, 0, 1, 1);
    five(1, 0, 1, 0, 0), five(1, 0, 0, 0, 1), five(0, 0, 1, 0, 1);
    value(1, 0), value(0, 0);
    nested(1, 1);
    sum(2), sum(5);
    stops(0, 7), stops(9, 8);
    at_least_once(0), at_least_once(4);
    jumps(2);
    recursive(2);
    cases(2, 0), cases(3, 1.5);
    splices(1, 1), splices(0, 0);
    return recovers(1);
}

int main(int count, char **words) {
    repeats = count > 1 && words[1];
    pthread_t one, two;
    pthread_create(&one, 0, thread, &one), pthread_create(&two, 0, thread, 0);
    if (repeats)
        puts("ready"), fflush(stdout);
    while (repeats)
        calls();
    pthread_join(one, 0), pthread_join(two, 0);
    printf("%d\n", calls());
}
