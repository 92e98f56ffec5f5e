// A service with every kind of unused code. It answers each line of its input.
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static volatile int state;

void orphan_helper(void) { state += 1; }
void orphan(void) { orphan_helper(); }

void parse_option(void) { state += 2; }
void read_options(void) { parse_option(); }
void on_hangup(int signal) { state += signal; }

void shared(void) { state += 3; } // @shared
void rebuild_index(void) {
    state += 4;
    state *= 5;
}
void restore(void) {
    rebuild_index(); // @restore
    shared();
}
void in_table(void) { shared(); }
void (*volatile handlers[])(void) = {in_table};

void serve(void) {
    puts("ready"); // @serve
    fflush(stdout);
    for (int c; (c = getchar()) != EOF;) {
        if (c == 'r') restore();
        if (c == 't') handlers[0]();
        if (c == 'k') raise(SIGKILL);
        if (c == 'w')
            for (int i = 0; i < 50000000; i++) state++;
    }
    exit(0);
}

int main(int count, char **arguments) {
    if (count > 1) read_options();
    signal(SIGHUP, on_hangup);
    serve();
}
