/* The commonest cases of reading and ordering a call, which in Python take longer than scoring it.
 * Python can do without them, and tests hold them to it. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "hits.h"
#include "spelling.h"
#include "values.h"

#define METHOD(name) {#name, name, METH_VARARGS, NULL}
static PyMethodDef methods[] = {
    METHOD(plain_hits), METHOD(absent_words), METHOD(picked),  METHOD(place),           METHOD(scaled),
    METHOD(added),      METHOD(dot),          METHOD(sigmoid), METHOD(mean_and_spread), {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_shortcuts", NULL, 0, methods};

PyMODINIT_FUNC PyInit__shortcuts(void) {
    make_plain_bytes();
    return make_names() ? PyModule_Create(&definition) : NULL;
}
