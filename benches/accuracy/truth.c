/* Counts exactly how often a program passes given instructions. It is loaded with LD_PRELOAD.

   The file $TRUTH_SITES holds a `struct sheet`, which is updated in place. Each site has an int3
   until it has been passed `limit` times. SIGUSR1 ends the warm-up and starts the counts again.
   Two threads must not run the same code at once, since a site is bare while one steps over it. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { INT3 = 0xcc, TRAP_FLAG = 0x100, PAGE = 4096 };

struct site {
    uint32_t address, limit, runs, ran_in_warm_up;
};

/* The sites are in order of address. */
static struct sheet {
    uint32_t count, is_warm;
    struct site sites[];
} *sheet;

/* The sites that have reached their limit, in turn. It is shared with forked children. */
static struct {
    uint32_t count, indexes[];
} *finished;

static uintptr_t load_bias;
static uint8_t *original_bytes;
static __thread __attribute__((tls_model("initial-exec"))) uint8_t *stepping_over;

static uint8_t *code_of(uint32_t index) {
    return (uint8_t *)(load_bias + sheet->sites[index].address);
}

static int compare_address(const void *address, const void *site) {
    return *(const int64_t *)address - ((const struct site *)site)->address;
}

static void on_trap(int signal, siginfo_t *info, void *context) {
    greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    if (info->si_code == TRAP_TRACE) {
        /* An instruction with a rep prefix takes many steps. */
        if (registers[REG_RIP] == (greg_t)stepping_over) return;
        *stepping_over = INT3;
        registers[REG_EFL] &= ~TRAP_FLAG;
        return;
    }
    int64_t address = --registers[REG_RIP] - load_bias;
    struct site *site =
        bsearch(&address, sheet->sites, sheet->count, sizeof *site, compare_address);
    if (!site) abort();
    uint32_t index = site - sheet->sites;
    *code_of(index) = original_bytes[index];
    if (!sheet->is_warm) {
        site->ran_in_warm_up = 1;
    } else if (++site->runs < site->limit) {
        stepping_over = code_of(index);
        registers[REG_EFL] |= TRAP_FLAG;
    } else if (site->runs == site->limit) {
        finished->indexes[finished->count++] = index;
    }
}

static void plant_all(void) {
    for (uint32_t index = 0; index < sheet->count; index++) *code_of(index) = INT3;
}

static void on_warm(int signal) {
    plant_all();
    sheet->is_warm = 1;
}

/* Otherwise each child would trap again on all that earlier children have finished. */
static void before_fork(void) {
    static uint32_t removed;
    for (; removed < finished->count; removed++) {
        uint32_t index = finished->indexes[removed];
        *code_of(index) = original_bytes[index];
    }
}

static int note_program(struct dl_phdr_info *program, size_t size, void *unused) {
    load_bias = program->dlpi_addr;
    return 1;
}

/* The heap is left alone, since a program's path may depend on the addresses there. */
static void *map_shared(size_t size, int file) {
    int flags = MAP_SHARED | (file < 0 ? MAP_ANONYMOUS : 0);
    void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, flags, file, 0);
    if (memory == MAP_FAILED) abort();
    return memory;
}

__attribute__((constructor)) static void start_counting(void) {
    int file = open(getenv("TRUTH_SITES"), O_RDWR);
    sheet = map_shared(lseek(file, 0, SEEK_END), file);
    finished = map_shared((1 + sheet->count) * sizeof(uint32_t), -1);
    original_bytes = map_shared(sheet->count, -1);
    dl_iterate_phdr(note_program, NULL);

    uintptr_t first = (uintptr_t)code_of(0) & -PAGE, last = (uintptr_t)code_of(sheet->count - 1);
    if (mprotect((void *)first, last + 1 - first, PROT_READ | PROT_WRITE | PROT_EXEC)) abort();
    for (uint32_t index = 0; index < sheet->count; index++) original_bytes[index] = *code_of(index);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_trap, .sa_flags = SA_SIGINFO}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_warm, .sa_flags = SA_RESTART}, NULL);
    pthread_atfork(before_fork, NULL, NULL);
    plant_all();
}
