/* A library's loans in SQLite. A request is SQL. */
#include <sqlite3.h>
#include <stdlib.h>

#include "service.h"

static sqlite3 *database;

static int skip_row(void *unused, int columns, char **values, char **names) { return 0; }

void start(void) {
    const char *schema =
        "PRAGMA temp_store = MEMORY;"
        "CREATE TABLE book(id INTEGER PRIMARY KEY, title TEXT UNIQUE, year INT, price REAL);"
        "CREATE TABLE loan(id INTEGER PRIMARY KEY, book INT, reader TEXT, due TEXT);"
        "CREATE INDEX loan_book ON loan(book, due);"
        "WITH RECURSIVE k(n) AS (VALUES (0) UNION ALL SELECT n + 1 FROM k LIMIT 1000)"
        "  INSERT INTO book SELECT n, 'Volume ' || n, 1900 + n % 120, n / 8.0 FROM k;"
        "INSERT INTO loan SELECT id, id * 13 % 1000, 'r' || (id % 40), '2020-05-17' FROM book;";
    sqlite3_open(":memory:", &database);
    sqlite3_test_control(SQLITE_TESTCTRL_PRNG_SEED, 5, NULL);
    if (sqlite3_exec(database, schema, NULL, NULL, NULL) != SQLITE_OK) abort();
}

void handle(const char *request) { sqlite3_exec(database, request, skip_row, NULL, NULL); }
