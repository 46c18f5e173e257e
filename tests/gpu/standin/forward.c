/* A libcuda.so.1 that hands each call to `api.dispatch`, in the Python process that has loaded it.
 * ENTRY_POINTS and REFUSED are defined in front of this file. Python's own functions are found in the process. */
#include <stdint.h>
#include <string.h>

int Py_IsInitialized(void), PyGILState_Ensure(void);
void PyGILState_Release(int), Py_DecRef(void *), PyErr_Print(void);
void PyErr_Fetch(void **, void **, void **), PyErr_Restore(void *, void *, void *);
void *PyImport_ImportModule(const char *), *PyObject_CallMethod(void *, const char *, const char *, ...);
long PyLong_AsLong(void *);

enum { SUCCESS = 0, UNKNOWN = 999 };
typedef uintptr_t word;

static int forward(const char *name, const word *arguments) {
    if (!Py_IsInitialized()) return SUCCESS; /* only destructors call this late */
    int lock = PyGILState_Ensure();
    void *type, *value, *traceback;
    PyErr_Fetch(&type, &value, &traceback); /* a destructor may call while an exception unwinds */
    void *api = PyImport_ImportModule("tests.gpu.standin.api");
    void *result = api ? PyObject_CallMethod(api, "dispatch", "sK", name, (unsigned long long)arguments) : NULL;
    int code = result ? PyLong_AsLong(result) : UNKNOWN;
    if (!result) PyErr_Print();
    Py_DecRef(result);
    Py_DecRef(api);
    PyErr_Restore(type, value, traceback);
    PyGILState_Release(lock);
    return code;
}

/* Every parameter is an integer or a pointer. Those that a caller does not pass hold rubbish that nobody reads. */
#define DEFINE(name) \
    int name(word a, word b, word c, word d, word e, word f, word g, word h, word i, word j, word k) { \
        return forward(#name, (word[]){a, b, c, d, e, f, g, h, i, j, k}); \
    }
ENTRY_POINTS(DEFINE)
REFUSED(DEFINE)

/* cuda-bindings asks for each function by its name without a version. */
int cuGetProcAddress_v2(const char *wanted, void **function, int version, uint64_t flags, int *is_missing) {
#define LIST(name) {#name, name},
    static const struct { const char *name; void *function; } entries[] = {ENTRY_POINTS(LIST)};
    *function = NULL;
    for (size_t n = 0; n < sizeof entries / sizeof *entries; n++) {
        const char *name = entries[n].name;
        size_t length = strcspn(name, "_");
        if (length == strlen(wanted) && !strncmp(name, wanted, length)) *function = entries[n].function;
    }
    if (is_missing) *is_missing = !*function;
    return SUCCESS;
}
