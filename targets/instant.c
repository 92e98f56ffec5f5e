// Calls one function of its own and one of its library, says who traces it, and exits.
// With -DLIBRARY it is that library.
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#ifdef LIBRARY
volatile int in_library;
void borrowed(void) { in_library++; }
#else
void borrowed(void) __attribute__((weak));
volatile int calls;
__attribute__((noinline)) void own(void) { calls++; }
__attribute__((noinline)) void spare(void) { calls--; }

int main(int count, char **arguments) {
    own();
    if (borrowed) borrowed();
    if (count > 1) spare();
    char line[256];
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (!strncmp(line, "TracerPid:", 10)) printf("%s", line);
    printf("user %d\n", geteuid());
}
#endif
