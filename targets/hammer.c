// Four threads and a stream of signals run the same functions, while the main thread forks and
// survives faults. Every result is checked. Prints `ok`.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <execinfo.h>
#include <pthread.h>
#include <sched.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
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

static _Thread_local void *volatile outermost;
static volatile int is_done;

// Whether the stack can be followed from a signal handler to this return address.
static int unwinds_to(void *address) {
    void *frames[32];
    for (int depth = backtrace(frames, 32); depth--;)
        if (frames[depth] == address)
            return 1;
    return 0;
}

static void on_alarm(int signal) {
    if (twice(signal) != signal + 3 || (outermost && !unwinds_to(outermost)))
        abort();
}

// This goes on for any time, and so may reach the limit of hits.
static void spin(void) {
    for (int turn = 0; turn < 100; turn++)
        KEEP(turn);
    sched_yield();
}

static void *start(void *unused) {
    outermost = __builtin_return_address(0);
    work(unused);
    while (!is_done)
        spin();
    return outermost = NULL;
}

static sigjmp_buf recovery;
static char *volatile caller_address;

static int load(volatile int *pointer) {
    caller_address = __builtin_return_address(0);
    return *pointer;
}

static void call(void (**pointer)(void)) {
    caller_address = __builtin_return_address(0);
    (*pointer)();
}

static void overflow(void) {
    caller_address = __builtin_return_address(0);
    overflow();
}

static void on_fault(int signal, siginfo_t *info, void *context) {
    // It must find the fault in one of the three functions above, and the callers above that.
    char *address = (char *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    if (!dladdr(address, &(Dl_info){0}) || !unwinds_to(caller_address))
        abort();
    siglongjmp(recovery, 1);
}

static int spawns(void) {
    int status = 0;
    if (!vfork())
        _exit(0);
    wait(&status);
    return status;
}

int main(void) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_RESTART}, NULL);
    static char fault_stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = fault_stack, .ss_size = sizeof fault_stack}, NULL);
    setrlimit(RLIMIT_STACK, &(struct rlimit){1 << 18, 1 << 18});
    struct sigaction faults = {.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    sigaction(SIGSEGV, &faults, NULL);
    if (!sigsetjmp(recovery, 1))
        load(NULL);
    if (!sigsetjmp(recovery, 1))
        call(NULL);
    if (!sigsetjmp(recovery, 1))
        overflow();
    if (spawns())
        abort();

    pthread_t threads[THREADS];
    for (int index = 0; index < THREADS; index++)
        pthread_create(&threads[index], NULL, start, NULL);
    for (int child = 0, status; child < 32; child++) {
        for (int index = 0; index < THREADS; index++)
            pthread_kill(threads[index], SIGALRM);
        if (!fork())
            _exit(twice(child) != child + 3);
        if (wait(&status) < 0 || status)
            abort();
    }
    is_done = 1;
    for (int index = 0; index < THREADS; index++)
        pthread_join(threads[index], NULL);
    puts("ok");
}
