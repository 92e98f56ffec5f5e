// Exits at once, but has 50 MiB of code in 26 million basic blocks.
__asm__(".text; .globl maze; .type maze, @function; maze: .fill 26 << 20, 2, 0x0074; ret;"
        ".size maze, . - maze");

int main(void) {}
