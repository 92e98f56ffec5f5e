// Functions that are both inlined and called, of the kinds that gcc gives no linkage name.
#include "target.h"

#define INLINE inline __attribute__((always_inline))

namespace store {
static INLINE uint64_t hash(uint64_t key) { // @hash
    return burn(key % 900);
}

namespace {
struct Table {
    INLINE uint64_t probe(uint64_t key) { // @probe
        return hash(key) + burn(300);
    }
};
} // namespace
} // namespace store

uint64_t (*volatile indirect)(uint64_t) = store::hash;

int main() {
    ready();
    store::Table table;
    for (uint64_t key = 0;; key++)
        KEEP(table.probe(key) + indirect(key)); // @call
}
