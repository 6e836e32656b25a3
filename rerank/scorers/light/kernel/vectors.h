/* Vector arithmetic. networks.h includes it once per instruction set. */
#define Vector OWN(Vector)
#define Bits OWN(Bits)
#define splat OWN(splat)
#define vmax OWN(vmax)
#define raised OWN(raised)
#define vexp OWN(vexp)
#define vlog OWN(vlog)
#define vtanh OWN(vtanh)
#define lane_sum OWN(lane_sum)
#define lane_max OWN(lane_max)
#define zip OWN(zip)
#define transpose OWN(transpose)
#define fold OWN(fold)
#define tile OWN(tile)
#define product OWN(product)
#define linear OWN(linear)
#define to_scalar OWN(to_scalar)
#define cosine OWN(cosine)

#define INLINE static inline __attribute__((always_inline)) TARGET
#define AT(array, offset) (*(Vector *)((array) + (offset)))
#define BITS_AT(array, offset) ((Bits)AT(array, offset))
#define EACH(index, size) for (int index = 0; index < (size); index += LANES)
#ifdef __clang__ /* which would apply a count before inlining, when the bounds are not yet constants */
#define UNROLLED _Pragma("clang loop unroll(full)")
#else
#define UNROLLED _Pragma("GCC unroll 16")
#endif
#define RELU(x) vmax(x, splat(0))

typedef float Vector __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t Bits __attribute__((vector_size(4 * LANES)));

INLINE Vector splat(float x) { return x - (Vector){0}; }

INLINE Vector vmax(Vector x, Vector y) {
#if LANES == 16
    return _mm512_max_ps(x, y);
#elif LANES == 8
    return _mm256_max_ps(x, y);
#elif defined(__aarch64__)
    return vmaxq_f32(x, y);
#else
    const Bits greater = x > y;
    return (Vector)((greater & (Bits)x) | (~greater & (Bits)y));
#endif
}

INLINE Vector raised(Vector x, float floor) { return floor > NO_FLOOR ? vmax(x, splat(floor)) : x; }

/* For x <= 0: 2^k times a Taylor series in the rest. The floor keeps products clear of
 * subnormal numbers, which are slow. */
INLINE Vector vexp(Vector x) {
    x = vmax(x, splat(-40));
    const Vector k = x * 1.44269504f + ROUNDER, r = x - (k - ROUNDER) * LOG_2;
    const Vector power = 1 + r * (1 + r * (0.5f + r * (1 / 6.f + r * (1 / 24.f + r * (1 / 120.f)))));
    return (Vector)((Bits)power + ((Bits)k << 23));
}

/* For x >= 1: its exponent, and the series of atanh in the rest, which is within a factor √2 of 1. */
INLINE Vector vlog(Vector x) {
    const Bits k = ((Bits)x - (Bits)splat(0.70710678f)) >> 23;
    const Vector rest = (Vector)((Bits)x - (k << 23)), y = (rest - 1) / (rest + 1), yy = y * y;
    return __builtin_convertvector(k, Vector) * LOG_2 + y * (2 + yy * (2 / 3.f + yy * (2 / 5.f + yy * (2 / 7.f))));
}

INLINE Vector vtanh(Vector x) {
    const Bits sign = (Bits)x & INT32_MIN;
    const Vector e = vexp(-2 * (Vector)((Bits)x ^ sign));
    return (Vector)((Bits)((1 - e) / (1 + e)) | sign);
}

INLINE float lane_sum(Vector x) {
#if LANES == 16
    return _mm512_reduce_add_ps(x);
#else
    return ((x[0] + x[2]) + (x[1] + x[3]))
           + (LANES == 8 ? (x[LANES - 4] + x[LANES - 2]) + (x[LANES - 3] + x[LANES - 1]) : 0);
#endif
}

INLINE float lane_max(Vector x) {
#if LANES == 16
    return _mm512_reduce_max_ps(x);
#else
    for (int half = LANES / 2; half; half /= 2)
        for (int i = 0; i < half; i++) x[i] = at_least(x[i], x[half + i]);
    return x[0];
#endif
}

/* Take the lanes of x and y in turns. */
INLINE void zip(Vector x, Vector y, Vector *first, Vector *second) {
#if LANES == 16
    const Bits turns = {0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23};
    *first = _mm512_permutex2var_ps(x, (__m512i)turns, y), *second = _mm512_permutex2var_ps(x, (__m512i)(turns + 8), y);
#elif LANES == 8
    const __m256 low = _mm256_unpacklo_ps(x, y), high = _mm256_unpackhi_ps(x, y);
    *first = _mm256_permute2f128_ps(low, high, 0x20), *second = _mm256_permute2f128_ps(low, high, 0x31);
#else
    *first = (Vector){x[0], y[0], x[1], y[1]}, *second = (Vector){x[2], y[2], x[3], y[3]};
#endif
}

/* Write the first `rows` columns of LANES rows, which lie anywhere, as rows. Surplus ones follow. */
static TARGET void transpose(Rows out, const float *const *in, int rows) {
    EACH(first, rows) {
        Vector x[LANES], y[LANES];
        UNROLLED for (int r = 0; r < LANES; r++)
            x[r] = AT(in[r], first);
        UNROLLED for (int round = 0; round < __builtin_ctz(LANES); round++) {
            UNROLLED for (int r = 0; r < LANES / 2; r++)
                zip(x[r], x[r + LANES / 2], y + 2 * r, y + 2 * r + 1);
            UNROLLED for (int r = 0; r < LANES; r++)
                x[r] = y[r];
        }
        UNROLLED for (int r = 0; r < LANES; r++)
            AT(out.at, (first + r) * out.step) = x[r];
    }
}

/* Return lane_sum() or lane_max() of LANES vectors, one in each lane, for a fraction of the work. */
static TARGET Vector fold(const float *vectors, Folding how) {
    Vector x[LANES], first, second;
    UNROLLED for (int r = 0; r < LANES; r++)
        x[r] = AT(vectors, r * LANES);
    UNROLLED for (int round = 1; round <= __builtin_ctz(LANES); round++) UNROLLED
        for (int r = 0, half = LANES >> round; r < half; r++) {
            zip(x[r], x[r + half], &first, &second);
            if (how == SUM) x[r] = first + second;
            else x[r] = vmax(first, second);
        }
    return x[0];
}

/* `rows` by `vectors` of a product. Both are constants, so that the sums stay in registers. */
INLINE void tile(Rows out, Rows start, Strided left, Rows right, int inner, int row, int column, int rows,
                 int vectors) {
    Vector sums[8][3];
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < vectors; v++) sums[r][v] = AT(start.at, (row + r) * start.step + column + v * LANES);
    const float *x = left.at + row * left.row_step, *y = right.at + column;
    for (int k = 0; k < inner; k++, x += left.column_step, y += right.step)
        for (int r = 0; r < rows; r++)
            for (int v = 0; v < vectors; v++) sums[r][v] += x[r * left.row_step] * AT(y, v * LANES);
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < vectors; v++) AT(out.at, (row + r) * out.step + column + v * LANES) = sums[r][v];
}

/* out (rows, columns) = start + left (rows, inner) @ right (inner, columns). */
static TARGET void product(Rows out, Rows start, Strided left, Rows right, int rows, int inner, int columns) {
    int c = 0;
    for (; c + 3 * LANES <= columns; c += 3 * LANES) {
        int r = 0;
        for (; MANY_REGISTERS && r + 4 < rows; r += 8) tile(out, start, left, right, inner, r, c, 8, 3);
        for (; r < rows; r += 4) tile(out, start, left, right, inner, r, c, 4, 3);
    }
    for (; c < columns; c += LANES)
        for (int r = 0; r < rows; r += 8) tile(out, start, left, right, inner, r, c, 8, 1);
}

/* Rows of `in` start `step` apart. A step shorter than `inputs` makes it a convolution. */
INLINE void linear(float *out, const float *in, int step, int rows, Layer layer, int inputs, int outputs) {
    product(ROWS(out, outputs), ROWS(layer + inputs * outputs, 0), BY_ROW(in, step), ROWS(layer, outputs), rows, inputs,
            outputs);
}

/* A layer with one output, after a ReLU if `floor` is 0. */
INLINE float to_scalar(const float *in, float floor, Layer layer, int inputs) {
    Vector sum = {0};
    EACH(k, inputs) sum += raised(AT(in, k), floor) * AT(layer, k);
    return lane_sum(sum) + layer[inputs];
}

INLINE float cosine(const float *x, float x_weight, const float *y, float y_weight, int size) {
    Vector xx = {0}, yy = {0}, xy = {0};
    const float x_scale = 1 / at_least(x_weight, 1e-4f), y_scale = 1 / at_least(y_weight, 1e-4f);
    EACH(k, size) {
        const Vector u = AT(x, k) * x_scale, v = AT(y, k) * y_scale;
        xx += u * u, yy += v * v, xy += u * v;
    }
    return lane_sum(xy) / sqrtf(at_least(lane_sum(xx) * lane_sum(yy), 1e-12f));
}
