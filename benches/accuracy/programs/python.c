/* CPython. A request is a script, which may fail. */
#include <Python.h>

#include "service.h"

static PyObject *globals;

void start(void) {
    Py_InitializeEx(0);
    globals = PyDict_New();
    handle("import collections, datetime, heapq, io, itertools, pickle, re, struct, textwrap");
}

void handle(const char *request) {
    Py_XDECREF(PyRun_String(request, Py_file_input, globals, globals));
    PyErr_Clear();
}
