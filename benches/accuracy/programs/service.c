/* Runs a program as a server of one shape.

   usage: PROGRAM REQUEST_FILE SHAPE COUNT COUNT_PER_SECOND

   It warms up, prints "ready", waits for a line, serves COUNT requests, prints "done" and waits
   to be killed. The requests are the same in every run, so another run can give the truth. */
#include "service.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { MOST_KINDS = 64, LONGEST = 2048, WARM_UP = 500, POOL = 24, BATCH = 50 };

static char templates[MOST_KINDS][LONGEST];
static int kinds;

/* The thread of each worker serves `count` requests, all of one kind unless that is ANY_KIND. */
enum { ANY_KIND = -1 };
static struct worker {
    sem_t asked, answered;
    int kind, count;
} workers[MOST_KINDS];

/* Each of the first `among` kinds is a fifth rarer than the one before. */
static int random_kind(int among) {
    int kind = 0;
    while (random() % 5 != 0) kind = (kind + 1) % among;
    return kind;
}

/* Each @ in a template becomes a number below 1000, and each ` a line break. */
static void serve(int kind) {
    char request[3 * LONGEST], *end = request;
    for (const char *at = templates[kind == ANY_KIND ? random_kind(kinds) : kind]; *at; at++) {
        if (*at == '@') {
            end += sprintf(end, "%ld", random() % 1000);
        } else {
            *end++ = *at == '`' ? '\n' : *at;
        }
    }
    *end = '\0';
    handle(request);
}

static void *work(void *argument) {
    struct worker *worker = argument;
    for (;;) {
        if (sem_wait(&worker->asked) != 0) continue;
        for (int done = 0; done < worker->count; done++) serve(worker->kind);
        sem_post(&worker->answered);
    }
}

static void start_workers(int count) {
    for (struct worker *worker = workers; worker < workers + count; worker++) {
        pthread_t thread;
        sem_init(&worker->asked, 0, 0);
        sem_init(&worker->answered, 0, 0);
        if (pthread_create(&thread, NULL, work, worker) != 0) abort();
    }
}

static void ask(struct worker *worker, int kind, int count) {
    worker->kind = kind;
    worker->count = count;
    sem_post(&worker->asked);
    while (sem_wait(&worker->answered) != 0) continue;
}

static long per_second;

static void busy(long number) { serve(ANY_KIND); }

static void quiet(long number) {
    serve(ANY_KIND);
    usleep(2000);
}

static void pool(long number) {
    if (number % BATCH == 0) ask(&workers[number / BATCH % POOL], ANY_KIND, BATCH);
}

static void jobs(long number) {
    int kind = number % kinds;
    ask(&workers[kind], kind, 1);
    usleep(200);
}

/* The later half of the kinds come only once a second, on a thread of their own. */
static void periodic(long number) {
    serve(random_kind(kinds / 2));
    if (number % per_second == 0) {
        for (int kind = kinds / 2; kind < kinds; kind++) ask(&workers[0], kind, 5);
    }
}

static void *serve_one(void *unused) {
    serve(ANY_KIND);
    return NULL;
}

static void thread_each(long number) {
    pthread_t thread;
    if (pthread_create(&thread, NULL, serve_one, NULL) != 0) abort();
    pthread_join(thread, NULL);
}

static void fork_each(long number) {
    int kind = random_kind(kinds);
    if (fork() == 0) {
        serve(kind);
        _exit(0);
    }
    wait(NULL);
}

int main(int argc, char **argv) {
    FILE *file = argc == 5 ? fopen(argv[1], "r") : NULL;
    if (!file) return 2;
    while (kinds < MOST_KINDS && fgets(templates[kinds], LONGEST, file)) kinds++;
    const struct shape {
        const char *name;
        void (*step)(long number);
        int workers;
    } shapes[] = {
        {"busy", busy, 0},       {"quiet", quiet, 0},       {"pool", pool, POOL},
        {"jobs", jobs, kinds},   {"periodic", periodic, 1}, {"thread", thread_each, 0},
        {"fork", fork_each, 0},  {NULL, NULL, 0},
    }, *shape = shapes;
    while (shape->name && strcmp(shape->name, argv[2]) != 0) shape++;
    if (!shape->name) return 2;
    long count = atol(argv[3]);
    per_second = atol(argv[4]);

    start();
    for (int number = 0; number < WARM_UP; number++) serve(number % kinds);
    start_workers(shape->workers);
    puts("ready");
    fflush(stdout);
    getchar();
    for (long number = 0; number < count; number++) shape->step(number);
    puts("done");
    fflush(stdout);
    getchar();
}
