/* Lua. A request is a chunk, which may fail. */
#include "lauxlib.h"
#include "lualib.h"
#include "service.h"

static lua_State *state;

void start(void) {
    state = luaL_newstate();
    luaL_openlibs(state);
}

void handle(const char *request) {
    (void)luaL_dostring(state, request);
    lua_settop(state, 0);
}
