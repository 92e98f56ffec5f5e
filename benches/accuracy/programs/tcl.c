/* Tcl. A request is a script, which may fail. */
#include <tcl.h>

#include "service.h"

static Tcl_Interp *interpreter;

void start(void) {
    Tcl_FindExecutable(NULL);
    interpreter = Tcl_CreateInterp();
}

void handle(const char *request) {
    Tcl_EvalObjEx(interpreter, Tcl_NewStringObj(request, -1), TCL_EVAL_GLOBAL);
}
