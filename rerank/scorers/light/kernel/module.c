/* The kernel as a Python module. It checks every size and row that it is given,
 * and works without the GIL. */
#define PY_SSIZE_T_CLEAN
#include <Python.h>

/* Before our macros, which would rewrite names in them. */
#ifdef __GLIBC__
#include <pthread.h>
#include <sched.h>
#endif
#if defined(__x86_64__)
#include <cpuid.h>
#include <immintrin.h>
#elif defined(__aarch64__)
#include <arm_neon.h>
#endif

#include "layout.h"
#include "threads.h"
#include "words.h"
#include "spelling.h"
#include "wholes.h"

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
    Work *score;
    int (*encode_words)(const Network *, const float *, const float *, const float *, const int64_t *, size_t,
                        const Table *);
} Variant;

static Variant variants[5]; /* that this processor can run, slowest first */
static int variant_count;

#define ADD_VARIANT(name, own) variants[variant_count++] = (Variant){name, score_##own, encode_words_##own}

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

static int fits_vectors(int dimension) { return dimension > 0 && dimension <= MAX_LENGTH && dimension % BLOCK == 0; }

static int read_network(Network *network, int variant, int architecture, int dimension, const Py_buffer *weights) {
    return variant >= 0 && variant < variant_count && fits_vectors(dimension)
           && (architecture == DECATT || architecture == ABCNN)
           && unpack(network, weights->buf, architecture, dimension) == COUNT(*weights, float);
}

/* `arrays` are its codes, scales, weights and IDF. */
static int read_lexicon(Lexicon *lexicon, Py_ssize_t words, int dimension, const Py_buffer *arrays) {
    const Py_buffer codes = arrays[0], scales = arrays[1], weights = arrays[2], idf = arrays[3];
    const size_t rows = COUNT(scales, float);
    *lexicon = (Lexicon){codes.buf, scales.buf, weights.buf, idf.buf, words, rows, dimension};
    return (size_t)words < rows && rows <= INT_MAX && COUNT(codes, int8_t) == rows * dimension
           && COUNT(weights, float) == rows && COUNT(idf, float) == rows;
}

static int words_exist(const Py_buffer *buffer, size_t rows) {
    const int64_t *given = buffer->buf;
    for (size_t i = 0; i < COUNT(*buffer, int64_t); i++)
        if (given[i] < 0 || (size_t)ROW_OF(given[i]) >= rows) return 0;
    return 1;
}

static int rows_exist(const Py_buffer *buffer, size_t rows) {
    const int64_t *given = buffer->buf;
    for (size_t i = 0; i < COUNT(*buffer, int64_t); i++)
        if ((uint64_t)given[i] >= rows) return 0;
    return 1;
}

static PyObject *finish(Py_buffer *buffers, int count, int valid, int allocated) {
    while (count--) PyBuffer_Release(&buffers[count]);
    if (!valid) return PyErr_Format(PyExc_ValueError, "the arrays do not fit the network");
    if (!allocated) return PyErr_Occurred() ? NULL : PyErr_NoMemory();
    Py_RETURN_NONE;
}

static PyObject *score(PyObject *module, PyObject *arguments) {
    enum { NETWORK, CODES, SCALES, KNOWN_WEIGHTS, KNOWN_IDF, TABLE, QUERY, WORDS, STARTS, LENGTHS, OUT, BUFFERS };
    Py_buffer b[BUFFERS];
    int variant, architecture, dimension, threads;
    Py_ssize_t known;
    if (!PyArg_ParseTuple(arguments, "iiiy*ny*y*y*y*y*y*y*y*y*w*i", &variant, &architecture, &dimension,
                          b, &known, b + 1, b + 2, b + 3, b + 4, b + 5, b + 6, b + 7, b + 8, b + 9, b + 10, &threads))
        return NULL;
    const size_t rows = fits_vectors(dimension) ? b[TABLE].len / row_size(dimension) : 0, texts = COUNT(b[LENGTHS], int64_t);
    const size_t words = COUNT(b[WORDS], int64_t), longest = architecture == ABCNN ? ABCNN_LENGTH : MAX_LENGTH;
    Job job = {{0}, {b[TABLE].buf}, b[QUERY].buf, b[WORDS].buf, (int64_t *)b[WORDS].buf + words, b[STARTS].buf,
               b[LENGTHS].buf, b[OUT].buf, COUNT(b[QUERY], int64_t), texts};
    int valid = read_network(&job.network, variant, architecture, dimension, &b[NETWORK])
                && read_lexicon(&job.table.lexicon, known, dimension, &b[CODES])
                && COUNT(b[QUERY], int64_t) <= longest && texts <= INT_MAX / 2 && threads > 0
                && COUNT(b[OUT], float) == texts && words_exist(&b[QUERY], rows)
                && words_exist(&b[WORDS], rows) && rows_exist(&b[LENGTHS], longest + 1)
                && COUNT(b[STARTS], int64_t) == texts && rows_exist(&b[STARTS], words + 1);
    for (int text = 0; valid && text < job.texts; text++) {
        valid = (size_t)(job.starts[text] + job.lengths[text]) <= words;
        if (job.lengths[text] > job.longest) job.longest = job.lengths[text];
    }
    return finish(b, BUFFERS, valid, valid && in_threads(variants[variant].score, &job, threads));
}

static PyObject *encode_words(PyObject *module, PyObject *arguments) {
    enum { NETWORK, VECTORS, IDF, WEIGHTS, TERMS, TABLE, BUFFERS };
    Py_buffer b[BUFFERS];
    int variant, architecture, dimension, allocated = 0;
    if (!PyArg_ParseTuple(arguments, "iiiy*y*y*y*y*w*", &variant, &architecture, &dimension, b, b + 1, b + 2, b + 3,
                          b + 4, b + 5))
        return NULL;
    Network network;
    const Table table = {b[TABLE].buf, {.dimension = dimension}};
    const size_t count = COUNT(b[IDF], float);
    const int valid = read_network(&network, variant, architecture, dimension, &b[NETWORK])
                      && COUNT(b[VECTORS], float) == count * dimension && COUNT(b[WEIGHTS], float) == count
                      && COUNT(b[TERMS], int64_t) == count && COUNT(b[TABLE], char) == count * row_size(dimension);
    if (valid) {
        PyThreadState *state = count >= NEW_WORDS_WORTH_THE_GIL ? PyEval_SaveThread() : NULL;
        allocated = variants[variant].encode_words(&network, b[VECTORS].buf, b[IDF].buf, b[WEIGHTS].buf,
                                                   b[TERMS].buf, count, &table);
        if (state) PyEval_RestoreThread(state);
    }
    return finish(b, BUFFERS, valid, allocated);
}

/* Each function below takes an index and a tuple of strings, which no other thread can change. */
static int read_index(Index *index, const Py_buffer *slots, uint64_t seed, PyObject *strings) {
    const size_t size = COUNT(*slots, uint64_t);
    *index = (Index){slots->buf, size - 1, seed};
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(strings); i++)
        if (!PyUnicode_Check(PyTuple_GET_ITEM(strings, i)) || PyUnicode_GET_LENGTH(PyTuple_GET_ITEM(strings, i)) > INT_MAX / 2)
            return 0;
    return size && !(size & (size - 1));
}

static Text text_in(PyObject *strings, size_t place) {
    return place < (size_t)PyTuple_GET_SIZE(strings) ? text_of(PyTuple_GET_ITEM(strings, place)) : (Text){0};
}

/* Index unseen words under the rows from `first` on, and give those rows to `words` that wait for them. */
static PyObject *remember(PyObject *module, PyObject *arguments) {
    enum { SLOTS, WORDS, BUFFERS };
    Py_buffer b[BUFFERS];
    unsigned long long seed;
    unsigned first;
    PyObject *unseen;
    if (!PyArg_ParseTuple(arguments, "w*KO!Iw*", b, &seed, &PyTuple_Type, &unseen, &first, b + 1)) return NULL;
    Index index;
    int64_t *words = b[WORDS].buf;
    if (!read_index(&index, &b[SLOTS], seed, unseen)) return finish(b, BUFFERS, 0, 1);
    for (size_t i = 0; i < (size_t)PyTuple_GET_SIZE(unseen); i++) {
        if (first + i > index.mask / 2 || first + i >= ROW_MASK) break; /* it is full */
        prefetch_slot(&index, hash_of(&index, text_in(unseen, i + LOOK_AHEAD)));
        set_row(&index, hash_of(&index, text_in(unseen, i)), first + i);
    }
    for (size_t i = 0; i < COUNT(b[WORDS], int64_t); i++)
        words[i] = words[i] < 0 ? (words[i] & ~UNSEEN) + first : words[i];
    return finish(b, BUFFERS, 1, 1);
}

/* Write the texts' words end to end, and where each text ends. */
static PyObject *find_rows(PyObject *module, PyObject *arguments) {
    enum { SLOTS, VOCABULARY, SIMPLIFIED, WORDS, ENDS, BUFFERS };
    Py_buffer b[BUFFERS];
    int format;
    unsigned long long seed, vocabulary_seed;
    PyObject *texts, *unseen;
    if (!PyArg_ParseTuple(arguments, "iy*Ky*Ky*O!w*w*O!", &format, b, &seed, b + 1, &vocabulary_seed, b + 2,
                          &PyTuple_Type, &texts, b + 3, b + 4, &PyList_Type, &unseen))
        return NULL;
    Index index;
    Wholes known = {.simplified = b[SIMPLIFIED].buf};
    const size_t count = PyTuple_GET_SIZE(texts);
    size_t characters = 0, total = 0;
    int valid = read_index(&index, &b[SLOTS], seed, texts) && COUNT(b[ENDS], int64_t) == count
                && read_index(&known.vocabulary, &b[VOCABULARY], vocabulary_seed, texts)
                && COUNT(b[SIMPLIFIED], int32_t) == COMMON_HAN;
    for (size_t i = 0; valid && i < count; i++) characters += text_in(texts, i).length;
    if (!valid || characters > COUNT(b[WORDS], int64_t)) return finish(b, BUFFERS, 0, 1);
    Found *found = malloc((characters + 1) * sizeof(Found));
    if (!found) return finish(b, BUFFERS, 1, 0);

    int64_t *words = b[WORDS].buf, *ends = b[ENDS].buf;
    PyThreadState *state = characters >= CHARACTERS_WORTH_THE_GIL ? PyEval_SaveThread() : NULL;
    for (size_t i = 0; i < count; ends[i++] = total)
        total += format == 1 ? find_words(&index, text_in(texts, i), found + total)
                             : find_wholes(&index, &known, text_in(texts, i), found + total);
    const size_t missing = look_up(&index, found, total, words);
    if (state) PyEval_RestoreThread(state);

    Index listed = {.mask = 1};
    while (listed.mask <= 2 * missing) listed.mask = 2 * listed.mask + 1;
    int allocated = (listed.slots = calloc(listed.mask + 1, sizeof *listed.slots)) != NULL;
    for (size_t i = 0, at = 0; allocated && missing && i < count; at = ends[i++])
        allocated = list_unseen(&listed, PyTuple_GET_ITEM(texts, i), format, found + at, words + at, ends[i] - at, unseen);
    free(listed.slots), free(found);
    return finish(b, BUFFERS, 1, allocated);
}

static PyObject *spell_words(PyObject *module, PyObject *arguments) {
    enum { CODES, SCALES, KNOWN_WEIGHTS, KNOWN_IDF, SLOTS, VECTORS, IDF, WEIGHTS, BUFFERS };
    Py_buffer b[BUFFERS];
    int dimension;
    unsigned long long seed;
    Py_ssize_t known;
    PyObject *words;
    if (!PyArg_ParseTuple(arguments, "iny*y*y*y*y*KO!w*w*w*", &dimension, &known, b, b + 1, b + 2, b + 3, b + 4,
                          &seed, &PyTuple_Type, &words, b + 5, b + 6, b + 7))
        return NULL;
    Index index;
    Lexicon lexicon;
    const size_t count = PyTuple_GET_SIZE(words);
    const int valid = fits_vectors(dimension) && read_lexicon(&lexicon, known, dimension, &b[CODES])
                      && read_index(&index, &b[SLOTS], seed, words)
                      && COUNT(b[IDF], float) == count && COUNT(b[WEIGHTS], float) == count
                      && COUNT(b[VECTORS], float) == count * dimension;
    if (valid) {
        float *vectors = b[VECTORS].buf, *idf = b[IDF].buf, *weights = b[WEIGHTS].buf;
        PyThreadState *state = count >= NEW_WORDS_WORTH_THE_GIL ? PyEval_SaveThread() : NULL;
        for (size_t i = 0; i < count; i++) {
            prefetch_spelling(&index, &lexicon, text_in(words, i + 4), text_in(words, i + 8));
            const int64_t row = spell(&index, &lexicon, text_in(words, i), vectors + i * dimension);
            idf[i] = lexicon.idf[row], weights[i] = lexicon.weights[row];
        }
        if (state) PyEval_RestoreThread(state);
    }
    return finish(b, BUFFERS, valid, 1);
}

static PyObject *variant_names(PyObject *module, PyObject *arguments) {
    PyObject *names = PyList_New(variant_count);
    for (int i = 0; names && i < variant_count; i++) {
        PyObject *name = PyUnicode_FromString(variants[i].name);
        if (!name || PyList_SetItem(names, i, name)) Py_CLEAR(names);
    }
    return names;
}

#define METHOD(name) {#name, name, METH_VARARGS, NULL}
static PyMethodDef methods[] = {METHOD(score), METHOD(encode_words), METHOD(remember), METHOD(find_rows),
                                METHOD(spell_words), METHOD(variant_names), {0}};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "_kernel", NULL, 0, methods};

PyMODINIT_FUNC PyInit__kernel(void) {
    find_variants();
    PyObject *module = PyModule_Create(&definition);
    if (module && (PyModule_AddIntMacro(module, DECATT) || PyModule_AddIntMacro(module, ABCNN)
                   || PyModule_AddIntMacro(module, WIDTH) || PyModule_AddIntMacro(module, ENCODED_WIDTH)
                   || PyModule_AddIntMacro(module, BLOCK) || PyModule_AddIntMacro(module, MAX_LENGTH)
                   || PyModule_AddIntMacro(module, ABCNN_LENGTH)))
        Py_CLEAR(module);
    return module;
}
