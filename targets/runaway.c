// Code whose mutants take memory, print, fork or wait without end. The argument says which.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void test_misbehave(char how) {
    // Each stops well past sampcov's limit, in case that fails.
    for (int round = 0; round < 1000; round++) {
        if (how == 'm') {
            static void *volatile kept;
            kept = memset(malloc(1 << 20), 1, 1 << 20);
        } else if (how == 'o') {
            static char text[1 << 16];
            fwrite(text, 1, sizeof text, stdout);
        } else if (how == 'w' || fork() == 0) {
            // It leaves its session, as a daemon does.
            if (how == 'w' && fork() == 0 && setsid() > 0) {
                FILE *file = fopen("pid", "w");
                fprintf(file, "%d\n", getpid());
                fclose(file);
            }
            sleep(60);
            _exit(0);
        }
    }
}

static int is_broken(void) {
    return 0;
}

static int test_main(char how) {
    if (is_broken())
        test_misbehave(how);
    return 0;
}

int main(int count, char **arguments) { return test_main(*arguments[1]); }
