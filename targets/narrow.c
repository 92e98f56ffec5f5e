// A 32-bit program that needs no 32-bit C library. Build it with -m32 -static -nostdlib.
enum { WRITE = 4, PAUSE = 29 };

static void call(int number, int first, const char *second, int third) {
    __asm__ volatile("int $0x80" : "+a"(number) : "b"(first), "c"(second), "d"(third) : "memory");
}

void _start(void) {
    call(WRITE, 1, "ready\n", 6);
    for (;;)
        call(PAUSE, 0, 0, 0);
}
