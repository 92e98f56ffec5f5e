// Four threads and a stream of signals run the same functions, while the main thread forks and
// survives faults. Every result is checked. Prints `ok`.
#define _GNU_SOURCE
#include <execinfo.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "target.h"

enum { THREADS = 4, CALLS = 20000 };

// A pass that was lost, doubled or out of order would show as another number of runs.
static int twice(int value) {
    for (int run = 0; run < 2; run++)
        value += run + 1;
    return value;
}

static int dispatch(int kind) {
    switch (kind) {
    case 0: return twice(10);
    case 1: return 21;
    case 2: return 32;
    case 3: return 43;
    case 4: return 54;
    case 5: return 65; // @dead
    default: return -1;
    }
}

static int (*volatile const through_pointer)(int) = dispatch;

static void *work(void *unused) {
    static const int expected[] = {13, 21, 32, 43, 54};
    for (int call = 0; call < CALLS; call++)
        if (twice(call) != call + 3 || through_pointer(call % 5) != expected[call % 5])
            abort();
    return unused;
}

static void on_alarm(int signal) {
    if (twice(signal) != signal + 3)
        abort();
}

static sigjmp_buf recovery;
static char *volatile fault_address, *volatile caller_address;

static int load(volatile int *pointer) {
    caller_address = __builtin_return_address(0);
    return *pointer;
}

static void on_fault(int signal, siginfo_t *info, void *context) {
    fault_address = (char *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    void *frames[16];
    for (int depth = backtrace(frames, 16); depth--;)
        if (frames[depth] == caller_address)
            siglongjmp(recovery, 1);
    abort();
}

int main(void) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
    // The handler must find the fault in its function, and the callers above it.
    if (!sigsetjmp(recovery, 1))
        load(NULL);
    if (fault_address < (char *)load || fault_address >= (char *)on_fault)
        abort();

    setitimer(ITIMER_REAL, &(struct itimerval){{0, 1000}, {0, 1000}}, NULL);
    pthread_t threads[THREADS];
    for (int index = 0; index < THREADS; index++)
        pthread_create(&threads[index], NULL, work, NULL);
    for (int child = 0, status; child < 8; child++) {
        if (!fork())
            _exit(twice(child) != child + 3);
        if (wait(&status) < 0 || status)
            abort();
    }
    for (int index = 0; index < THREADS; index++)
        pthread_join(threads[index], NULL);
    puts("ok");
}
