/* The kernel as a Python module. It checks every size and row that it is given,
 * and works without the GIL. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

/* Before our macros, which would rewrite names in them. */
#ifdef __GLIBC__
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>
#endif
#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "layout.h"
#include "scratch.h"
#include "blocks.h"
#include "threads.h"
#include "words.h"
#include "spelling.h"
#include "wholes.h"
#include "windows.h"

#ifdef __aarch64__
#define MANY_REGISTERS 1
#else
#define MANY_REGISTERS (LANES == 16)
#endif
#define LANES 4
#define TARGET
#define OWN(name) name##_portable
#include "networks.h"

#ifdef __x86_64__
#define AVX2 __attribute__((target("avx2,fma")))
#define AVX512 __attribute__((target("avx512f,avx512bw,avx2,fma")))

#define LANES 8
#define TARGET AVX2
#define OWN(name) name##_avx2
#include "networks.h"

#if __has_include(<avxvnniintrin.h>) /* older tools cannot assemble it */
#define LANES 8
#define TARGET AVX2
#define VNNI
#define OWN(name) name##_avx_vnni
#include "networks.h"
#endif

#define LANES 16
#define TARGET AVX512
#define OWN(name) name##_avx512
#include "networks.h"

#define LANES 16
#define TARGET AVX512
#define VNNI
#define OWN(name) name##_avx512_vnni
#include "networks.h"
#endif

typedef struct {
    const char *name;
    void (*wake)(void);
    void (*pack_network)(Network *, float *);
    void (*encode_words)(const Network *, const Spelling *, int, void *, float *);
    void (*score)(Job *, void *);
} Variant;

static Variant variants[5]; /* that this processor can run, slowest first */
static int variant_count;

#define ADD_VARIANT(name, own)                                                                                         \
    variants[variant_count++] = (Variant) { name, wake_##own, pack_network_##own, encode_words_##own, score_##own }

static void find_variants(void) {
    variant_count = 0;
    ADD_VARIANT("128-bit vectors", portable);
#ifdef __x86_64__
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return;
    ADD_VARIANT("AVX2", avx2);
#if __has_include(<avxvnniintrin.h>)
    unsigned features, unused;
    if (__get_cpuid_count(7, 1, &features, &unused, &unused, &unused) && features >> 4 & 1)
        ADD_VARIANT("AVX-VNNI", avx_vnni);
#endif
    if (!__builtin_cpu_supports("avx512f") || !__builtin_cpu_supports("avx512bw")) return;
    ADD_VARIANT("AVX-512", avx512);
    if (__builtin_cpu_supports("avx512vnni")) ADD_VARIANT("AVX-512 VNNI", avx512_vnni);
#endif
}

enum { MAX_LENGTH = 1 << 14 }; /* of a query, a text and a vector, so that offsets fit an int */

/* For less work than this, handing the GIL over costs more than it frees. */
enum { NEW_WORDS_WORTH_THE_GIL = 1024, CHARACTERS_WORTH_THE_GIL = 65536 };

#define COUNT(buffer, type) ((size_t)(buffer).len / sizeof(type))

/* Strings come in a tuple, which no other thread can change. */
static int are_strings(PyObject *strings) {
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(strings); i++)
        if (!PyUnicode_Check(PyTuple_GET_ITEM(strings, i))
            || PyUnicode_GET_LENGTH(PyTuple_GET_ITEM(strings, i)) > INT_MAX / 4)
            return 0;
    return PyTuple_GET_SIZE(strings) <= INT_MAX / 8;
}

static Text text_in(PyObject *strings, size_t place) {
    return place < (size_t)PyTuple_GET_SIZE(strings) ? text_of(PyTuple_GET_ITEM(strings, place)) : (Text){0};
}

#include "call.h"

static int fits_vectors(int dimension) { return dimension > 0 && dimension <= MAX_LENGTH && dimension % BLOCK == 0; }

static int read_index(Index *index, const Py_buffer *slots, uint64_t seed) {
    const size_t size = COUNT(*slots, uint64_t);
    *index = (Index){slots->buf, size - 1, seed};
    return size && !(size & (size - 1));
}

enum { CODES, SCALES, KNOWN_WEIGHTS, KNOWN_IDF, KNOWN_SLOTS, VOCABULARY_BUFFERS };

/* Read Lexicon.for_kernel. The caller zeroes the buffers first, and releases them whatever happens. */
static int read_vocabulary(Vocabulary *known, PyObject *given, int dimension, Py_buffer *b) {
    Py_ssize_t words;
    unsigned long long seed;
    if (!PyArg_ParseTuple(given, "ny*y*y*y*y*K", &words, b, b + 1, b + 2, b + 3, b + 4, &seed)) return 0;
    const size_t rows = COUNT(b[SCALES], float);
    known->lexicon =
        (Lexicon){b[CODES].buf, b[SCALES].buf, b[KNOWN_WEIGHTS].buf, b[KNOWN_IDF].buf, words, rows, dimension};
    return fits_vectors(dimension) && (size_t)words < rows && rows <= INT_MAX
           && COUNT(b[CODES], int8_t) == rows * dimension && COUNT(b[KNOWN_WEIGHTS], float) == rows
           && COUNT(b[KNOWN_IDF], float) == rows && read_index(&known->index, &b[KNOWN_SLOTS], seed);
}

static PyObject *finish(Py_buffer *buffers, int count, int valid, int allocated) {
    while (count--) PyBuffer_Release(&buffers[count]);
    if (PyErr_Occurred()) return NULL;
    if (!valid) return PyErr_Format(PyExc_ValueError, "the arrays do not fit the network");
    if (!allocated) return PyErr_NoMemory();
    Py_RETURN_NONE;
}

enum {
    NETWORK,
    TABLE,
    SEEN,
    FORMS,
    GENERAL,
    PACK = GENERAL + VOCABULARY_BUFFERS,
    MODEL_BUFFERS = PACK + VOCABULARY_BUFFERS
};

typedef struct {
    Model model;
    Py_buffer buffers[MODEL_BUFFERS]; /* which it points into */
} OpenModel;

static const char MODEL[] = "rerank model"; /* the name of its capsule */

static void free_model(OpenModel *open) {
    for (int i = 0; i < MODEL_BUFFERS; i++) PyBuffer_Release(open->buffers + i);
    free(open->model.packed), free(open);
}

static void close_model(PyObject *capsule) { free_model(PyCapsule_GetPointer(capsule, MODEL)); }

static int read_model(Model *model, PyObject *arguments, Py_buffer *b) {
    int variant, architecture, dimension;
    unsigned long long seed;
    PyObject *general, *pack;
    if (!PyArg_ParseTuple(arguments, "iiiy*w*w*Ky*O!O!i(iiidd)", &variant, &architecture, &dimension, b + NETWORK,
                          b + TABLE, b + SEEN, &seed, b + FORMS, &PyTuple_Type, &general, &PyTuple_Type, &pack,
                          &model->format, &model->window, &model->focus, &model->longest_query, &model->scale,
                          &model->shift))
        return 0;
    const int longest = architecture == ABCNN ? ABCNN_LENGTH : MAX_LENGTH;
    const int valid = variant >= 0 && variant < variant_count && (architecture == DECATT || architecture == ABCNN)
                      && read_vocabulary(&model->general, general, dimension, b + GENERAL)
                      && (!PyTuple_GET_SIZE(pack) || read_vocabulary(&model->pack, pack, dimension, b + PACK))
                      && unpack(&model->network, b[NETWORK].buf, architecture, dimension) == COUNT(b[NETWORK], float)
                      && COUNT(b[TABLE], char) == TABLE_ROWS * row_size(dimension)
                      && b[TABLE].buf == on_a_line(b[TABLE].buf) && read_index(&model->seen, b + SEEN, seed)
                      && model->seen.mask >= 2 * TABLE_ROWS - 1 && COUNT(b[FORMS], int32_t) == COMMON_HAN
                      && model->window > 0 && model->window <= longest && model->longest_query >= 0
                      && model->longest_query <= longest;
    if (!valid) return 0;
    model->variant = variants + variant, model->rows = b[TABLE].buf;
    model->wholes = (Wholes){model->general.index, b[FORMS].buf};
    if (!(model->packed = malloc((packed_size(dimension) + BLOCK) * sizeof(float)))) return PyErr_NoMemory(), 0;
    model->variant->pack_network(&model->network, on_a_line(model->packed));
    return 1;
}

static PyObject *open_model(PyObject *module, PyObject *arguments) {
    OpenModel *open = calloc(1, sizeof *open);
    if (!open) return PyErr_NoMemory();
    PyObject *capsule =
        read_model(&open->model, arguments, open->buffers) ? PyCapsule_New(open, MODEL, close_model) : NULL;
    if (capsule) return capsule;
    free_model(open);
    return finish(NULL, 0, 0, 1);
}

static PyObject *score(PyObject *module, PyObject *arguments) {
    PyObject *capsule, *texts, *forms_of, *stems_of;
    int is_listed, threads;
    if (!PyArg_ParseTuple(arguments, "OO!piOO", &capsule, &PyTuple_Type, &texts, &is_listed, &threads, &forms_of,
                          &stems_of))
        return NULL;
    OpenModel *open = PyCapsule_GetPointer(capsule, MODEL);
    if (!open || !PyTuple_GET_SIZE(texts) || !are_strings(texts)) return finish(NULL, 0, 0, 1);
    return run_call(&open->model, texts, is_listed, threads, forms_of, stems_of);
}

static PyObject *size_of_row(PyObject *module, PyObject *arguments) {
    int dimension;
    return PyArg_ParseTuple(arguments, "i", &dimension) ? PyLong_FromSize_t(row_size(dimension)) : NULL;
}

#include "table.h"

static PyObject *variant_names(PyObject *module, PyObject *arguments) {
    PyObject *names = PyList_New(variant_count);
    for (int i = 0; names && i < variant_count; i++) {
        PyObject *name = PyUnicode_FromString(variants[i].name);
        if (!name || PyList_SetItem(names, i, name)) Py_CLEAR(names);
    }
    return names;
}

#define METHOD(name) {#name, name, METH_VARARGS, NULL}
static PyMethodDef methods[] = {METHOD(open_model),  METHOD(score),         METHOD(size_of_row),
                                METHOD(remember),    METHOD(find_rows),     METHOD(is_listed),
                                METHOD(spell_words), METHOD(variant_names), {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_kernel", NULL, 0, methods};

PyMODINIT_FUNC PyInit__kernel(void) {
    find_variants();
    make_checksums();
#ifdef __GLIBC__
    pthread_atfork(NULL, NULL, forget_calls);
#endif
    PyObject *module = PyModule_Create(&definition);
    if (module
        && (PyModule_AddIntMacro(module, DECATT) || PyModule_AddIntMacro(module, ABCNN)
            || PyModule_AddIntMacro(module, WIDTH) || PyModule_AddIntMacro(module, TABLE_ROWS)
            || PyModule_AddIntMacro(module, BLOCK) || PyModule_AddIntMacro(module, MAX_LENGTH)
            || PyModule_AddIntMacro(module, ABCNN_LENGTH)))
        Py_CLEAR(module);
    return module;
}
