// Runs code from where no path leads. Usage: nomad anonymous | nomad memfd LIBRARY
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>

#include "target.h"

extern char __start_moving[];

// Has a page to itself, so that it can be replaced while other code runs.
APART __attribute__((section("moving"), aligned(4096))) void work(void) {
    KEEP(burn(1000000)); // @common
}

// Puts a copy of that code in anonymous memory at the same address, as for huge pages.
static void move_code(void) {
    static char copy[4096];
    memcpy(copy, __start_moving, sizeof copy);
    mmap(__start_moving, sizeof copy, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
    memcpy(__start_moving, copy, sizeof copy);
    mprotect(__start_moving, sizeof copy, PROT_READ | PROT_EXEC);
}

static void *load_from_memfd(const char *library) {
    int memory = memfd_create("plugin", 0);
    sendfile(memory, open(library, O_RDONLY), NULL, 1 << 30);
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", memory);
    return dlsym(dlopen(path, RTLD_NOW), "run");
}

int main(int argc, char **argv) {
    void (*run)(void) = work;
    if (argc == 3)
        run = load_from_memfd(argv[2]);
    else
        move_code();
    ready();
    for (;;)
        run();
}
