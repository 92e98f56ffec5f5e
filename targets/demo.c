// A key-value service that answers its own requests, with common, rare and dead paths.
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "target.h"

enum { SLOTS = 1024, KEYS = 700, VALUE_BYTES = 512, BATCH = 2000 };
enum verb { GET, PUT, DELETE, COMPACT, RESTORE };

struct request {
    enum verb verb;
    char key[16];
    size_t length;
};

static struct entry {
    enum { FREE, LIVE, DELETED } state;
    char key[16];
    unsigned char value[VALUE_BYTES];
    size_t length;
    uint32_t checksum;
} table[SLOTS];

static struct {
    unsigned long misses, deletes, compactions, errors;
} counts;

static APART uint32_t checksum(const unsigned char *bytes, size_t length) {
    uint32_t sum = 2166136261u;
    for (size_t at = 0; at < length; at++)
        sum = (sum ^ bytes[at]) * 16777619u; // @common
    return sum;
}

// Returns the key's entry, or the free one where it belongs.
static APART struct entry *find(const char *key) {
    size_t slot = checksum((const unsigned char *)key, strlen(key)) % SLOTS;
    while (table[slot].state != FREE && strcmp(table[slot].key, key) != 0)
        slot = (slot + 1) % SLOTS;
    return &table[slot]; // @common
}

static APART void report_corruption(struct entry *entry) {
    fprintf(stderr, "corrupt value under %s\n", entry->key); // @dead
    entry->state = DELETED;                                  // @dead
}

static APART void handle_get(const struct request *request) {
    struct entry *entry = find(request->key); // @common
    if (entry->state != LIVE)
        counts.misses++;
    else if (checksum(entry->value, entry->length) != entry->checksum)
        report_corruption(entry); // @dead
}

static APART void handle_put(const struct request *request) {
    if (request->length > VALUE_BYTES) {
        fprintf(stderr, "%zu bytes are too many\n", request->length); // @dead
        return;
    }
    struct entry *entry = find(request->key); // @common
    strcpy(entry->key, request->key);
    for (size_t at = 0; at < request->length; at++)
        entry->value[at] = (unsigned char)(at * request->length);
    entry->length = request->length;
    entry->checksum = checksum(entry->value, entry->length);
    entry->state = LIVE;
}

static APART void handle_delete(const struct request *request) {
    struct entry *entry = find(request->key); // @rare
    if (entry->state == LIVE)
        entry->state = DELETED;
    counts.deletes++; // @rare
}

static APART void handle_compact(void) {
    for (size_t slot = 0; slot < SLOTS; slot++)
        if (table[slot].state == DELETED)
            table[slot].length = 0;
    counts.compactions++; // @rare
}

static APART void handle_restore(const struct request *request) {
    FILE *backup = fopen(request->key, "rb"); // @dead
    if (!backup || fread(table, sizeof table, 1, backup) != 1)
        counts.errors++; // @dead
    if (backup)
        fclose(backup); // @dead
}

static APART void serve(const struct request *request) {
    switch (request->verb) {
    case GET:
        handle_get(request);
        break;
    case PUT:
        handle_put(request);
        break;
    case DELETE:
        handle_delete(request);
        break;
    case COMPACT:
        handle_compact();
        break;
    case RESTORE:
        handle_restore(request); // @dead
        break;
    }
}

static APART void receive(struct request *request) {
    long draw = random() % 20000;
    request->verb = draw == 0 ? COMPACT : draw <= 20 ? DELETE : draw <= 4000 ? PUT : GET;
    request->length = 64 + random() % (VALUE_BYTES - 64);
    snprintf(request->key, sizeof request->key, "user:%d", (int)(random() % KEYS));
}

int main(void) {
    ready();
    for (;;) {
        for (int served = 0; served < BATCH; served++) {
            struct request request;
            receive(&request);
            serve(&request);
        }
        usleep(200);
        KEEP(&counts);
    }
}
