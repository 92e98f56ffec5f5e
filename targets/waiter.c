// Threads that alternate between work and short waits, and count what disturbs them.
// Each line of input is answered with the counts, once every thread has waited again.
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/timerfd.h>
#include <time.h>
#include <unistd.h>

#include "target.h"

enum { EPOLL, SLEEP, READ, KINDS };

static atomic_long waits[KINDS], interruptions, signals;
static int poller, timer;

static APART int in_epoll(void) {
    struct epoll_event event;
    return epoll_wait(poller, &event, 1, 1) < 0;
}

static APART int in_sleep(void) {
    return nanosleep(&(struct timespec){.tv_nsec = 300000}, NULL) < 0;
}

static APART int in_read(void) {
    uint64_t expiries;
    timerfd_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 300000}, NULL);
    return read(timer, &expiries, sizeof expiries) < 0;
}

static void *alternate(void *argument) {
    static int (*const wait_in[KINDS])(void) = {in_epoll, in_sleep, in_read};
    for (intptr_t kind = (intptr_t)argument;; waits[kind]++) {
        KEEP(burn(50000));
        if (wait_in[kind]() && errno == EINTR)
            interruptions++;
    }
    return NULL;
}

static void count_signal(int signal) {
    (void)signal;
    signals++;
}

// The only thread that takes signals. It never waits, so a sampler often holds it when one comes.
static APART void *receive(void *unused) {
    sigset_t none;
    sigemptyset(&none);
    pthread_sigmask(SIG_SETMASK, &none, NULL);
    for (;;)
        KEEP(burn(50000));
    return unused;
}

int main(void) {
    sigset_t counted;
    sigemptyset(&counted);
    sigaddset(&counted, SIGUSR1);
    sigaddset(&counted, SIGRTMIN + 1);
    sigprocmask(SIG_BLOCK, &counted, NULL);
    signal(SIGUSR1, count_signal);
    signal(SIGRTMIN + 1, count_signal);
    poller = epoll_create1(0);
    timer = timerfd_create(CLOCK_MONOTONIC, 0);

    pthread_t thread;
    pthread_create(&thread, NULL, receive, NULL);
    for (intptr_t kind = 0; kind < KINDS; kind++)
        pthread_create(&thread, NULL, alternate, (void *)kind);
    ready();

    // A line holds the number of signals to wait for.
    for (long expected; scanf("%ld", &expected) == 1; fflush(stdout)) {
        for (int kind = 0; kind < KINDS; kind++)
            for (long before = waits[kind]; waits[kind] < before + 2 || signals < expected;)
                usleep(200);
        printf("%ld interruptions, %ld signals\n", interruptions, signals);
    }
}
