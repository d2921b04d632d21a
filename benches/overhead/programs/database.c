/* Two threads, each with its own SQLite database in memory. SQLite locks a mutex for every allocation and API call. */
#include "case.h"
#include <sqlite3.h>

static pthread_mutex_t counting = PTHREAD_MUTEX_INITIALIZER;

static void execute(sqlite3 *database, const char *sql) {
    REQUIRE(sqlite3_exec(database, sql, NULL, NULL, NULL) == SQLITE_OK);
}

static void *transact(void *unused) {
    sqlite3 *database;
    sqlite3_stmt *insert;
    REQUIRE(sqlite3_open(":memory:", &database) == SQLITE_OK);
    execute(database, "CREATE TABLE stock(id INTEGER PRIMARY KEY, shelf INTEGER, name TEXT);"
                      "CREATE INDEX by_shelf ON stock(shelf)");
    const char *sql = "INSERT OR REPLACE INTO stock VALUES(?1, ?1 % 97, printf('item %d', ?1))";
    REQUIRE(sqlite3_prepare_v2(database, sql, -1, &insert, NULL) == SQLITE_OK);
    for (unsigned id = 0;;) {
        execute(database, "BEGIN");
        for (int row = 0; row < 100; row++) {
            id = (id + 1237) % 4096;
            sqlite3_bind_int(insert, 1, (int)id);
            REQUIRE(sqlite3_step(insert) == SQLITE_DONE);
            sqlite3_reset(insert);
        }
        execute(database, "SELECT name FROM stock WHERE shelf = 7 ORDER BY name; COMMIT");
        pthread_mutex_lock(&counting);
        count_unit();
        pthread_mutex_unlock(&counting);
    }
    return unused;
}

int main(void) {
    case_begin();
    start_thread(transact);
    transact(NULL);
}
