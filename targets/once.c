// Runs one scenario whose code runs just once, checks its own results, and prints `ok`.
// Usage: once SCENARIO [LIBRARY], where LIBRARY is this file built with -DLIBRARY.
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "target.h"

static volatile int sink;

#ifdef LIBRARY

__attribute__((constructor)) static void load(void) {
    sink = 1; // @constructor
}

int entry(int round) {
    if (round == 1)
        sink = 2; // @second_load
    if (round == 9)
        sink = 3; // @library_dead
    return sink;
}

#else

#define CHECK(condition) ((condition) ? (void)0 : (puts("failed: " #condition), exit(1)))

static int status_of(pid_t child) {
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    return status;
}

APART void unused(void) {
    sink = 4; // @dead
}

APART static void branches(void) {
    for (int round = 0; round < 1000; round++) {
        if (round != 700) // @late_outcome
            sink++;
        if (round < 5000) // @one_outcome
            sink++;
    }
}

static pthread_barrier_t together;

APART static void *race(void *total) {
    pthread_barrier_wait(&together);
    for (int round = 0; round < 200; round++)
        if (round % 3 || round % 5)
            ++*(int *)total; // @in_thread
    return NULL;
}

APART static void threads(void) {
    enum { COUNT = 8 };
    pthread_t all[COUNT];
    int totals[COUNT] = {0};
    pthread_barrier_init(&together, NULL, COUNT);
    for (int index = 0; index < COUNT; index++)
        pthread_create(&all[index], NULL, race, &totals[index]);
    for (int index = 0; index < COUNT; index++)
        CHECK(pthread_join(all[index], NULL) == 0 && totals[index] == 186);
}

APART static void children(char *program) {
    pid_t child = vfork();
    if (child == 0) {
        sink = 5; // @in_vfork
        execl(program, program, "executed", NULL);
        _exit(1);
    }
    CHECK(status_of(child) == 0);
    prctl(PR_SET_DUMPABLE, 0);
    if ((child = fork()) == 0) {
        sink = 6; // @in_fork
        _exit(prctl(PR_GET_DUMPABLE) + 7);
    }
    CHECK(WEXITSTATUS(status_of(child)) == 7);
}

APART static void libraries(const char *path) {
    for (int round = 0; round < 2; round++) {
        void *library = dlopen(path, RTLD_NOW);
        CHECK(library && ((int (*)(int))dlsym(library, "entry"))(round) == round + 1);
        dlclose(library);
    }
}

static volatile sig_atomic_t traps;
static sigjmp_buf recovery;

static void on_trap(int signal) {
    traps++; // @in_handler
}

static void on_fault(int signal) {
    siglongjmp(recovery, 1);
}

APART static void while_blocked(void) {
    sink = 7; // @while_blocked
}

APART static void signals(void) {
    signal(SIGTRAP, on_trap);
    raise(SIGTRAP);
    __asm__ volatile("int3");
    sigset_t all, before, during;
    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    raise(SIGTRAP);
    while_blocked();
    CHECK(traps == 2);
    sigprocmask(SIG_SETMASK, &before, &during);
    CHECK(sigismember(&during, SIGTRAP));
    CHECK(traps == 3 && signal(SIGTRAP, SIG_IGN) == on_trap);
    raise(SIGTRAP);

    signal(SIGSEGV, on_fault);
    if (!sigsetjmp(recovery, 1)) {
        *(volatile int *)(long)(sink * 0) = 1;
        sink = 8; // @after_recovered_fault
    }

    // The child's end sends a signal that is ignored, which breaks off no wait.
    int ends[2], poller = epoll_create(1);
    struct epoll_event event = {EPOLLIN};
    CHECK(pipe(ends) == 0 && epoll_ctl(poller, EPOLL_CTL_ADD, ends[0], &event) == 0);
    if (fork() == 0) {
        for (int round = 0; round < 100; round++)
            kill(getppid(), SIGCHLD), usleep(100);
        _exit(write(ends[1], "", 1));
    }
    CHECK(epoll_wait(poller, &event, 1, -1) == 1);
}

static int is_trap_ignored(void) {
    struct sigaction action;
    return sigaction(SIGTRAP, NULL, &action) == 0 && action.sa_handler == SIG_IGN;
}

static void *wait_for_all(void *unused) {
    pthread_barrier_wait(&together);
    return NULL;
}

// Expects SIGTRAP to be ignored, also beside another thread, in a child and in a new program.
APART static void ignoring(void) {
    CHECK(is_trap_ignored() && raise(SIGTRAP) == 0);
    pthread_t other;
    pthread_barrier_init(&together, NULL, 2);
    pthread_create(&other, NULL, wait_for_all, NULL);
    branches();
    CHECK(is_trap_ignored() && raise(SIGTRAP) == 0);
    CHECK(system("kill -TRAP $$ && grep -q '^SigIgn:.*[13579bdf].$' /proc/self/status") == 0);
    wait_for_all(NULL);
    pthread_join(other, NULL);
    CHECK(signal(SIGTRAP, SIG_DFL) == SIG_IGN && !is_trap_ignored());
    CHECK(system("grep -q '^SigIgn:.*[02468ace].$' /proc/self/status") == 0);
}

APART static void crash(void) {
    if (sink == 0)
        sink = 9; // @before_crash
    *(volatile int *)(long)(sink * 0) = 1;
    sink = 10; // @after_crash
}

APART static void debugger(void) {
    pid_t child = fork();
    if (child == 0) {
        if (ptrace(PTRACE_TRACEME, 0, 0, 0) == 0)
            raise(SIGSTOP);
        _exit(1);
    }
    CHECK(WIFSTOPPED(status_of(child)) && kill(child, SIGKILL) == 0);
    if ((child = fork()) == 0)
        pause();
    CHECK(ptrace(PTRACE_SEIZE, child, 0, 0) == 0 && kill(child, SIGKILL) == 0);
}

int main(int count, char **words) {
    const char *scenario = words[1];
    if (!strcmp(scenario, "executed"))
        return sink = 0; // @executed
    if (!strcmp(scenario, "all")) {
        branches();
        threads();
        signals();
        if (count > 2)
            libraries(words[2]);
        children(words[0]);
    }
    if (!strcmp(scenario, "ignore"))
        CHECK(signal(SIGTRAP, SIG_IGN) == SIG_DFL);
    if (!strcmp(scenario, "ignore") || !strcmp(scenario, "inherit"))
        ignoring();
    if (!strcmp(scenario, "crash"))
        crash();
    if (!strcmp(scenario, "debugger"))
        debugger();
    if (!strcmp(scenario, "unused"))
        unused();
    puts("ok"); // @end
    return 0;
}

#endif
