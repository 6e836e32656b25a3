/* Vector arithmetic. networks.h includes it once per instruction set. */
#define Vector OWN(Vector)
#define Bits OWN(Bits)
#define splat OWN(splat)
#define vmax OWN(vmax)
#define vexp OWN(vexp)
#define vtanh OWN(vtanh)
#define lane_sum OWN(lane_sum)
#define lane_max OWN(lane_max)
#define tile OWN(tile)
#define product OWN(product)
#define linear OWN(linear)
#define to_scalar OWN(to_scalar)
#define cosine OWN(cosine)

#define INLINE static inline __attribute__((always_inline)) TARGET
#define AT(array, offset) (*(Vector *)((array) + (offset)))
#define EACH(index, size) for (int index = 0; index < (size); index += LANES)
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

/* For x <= 0: 2^k times a Taylor series in the rest. The floor keeps products clear of
 * subnormal numbers, which are slow. */
INLINE Vector vexp(Vector x) {
    x = vmax(x, splat(-40));
    const Bits k = __builtin_convertvector(x * 1.44269504f - 0.5f, Bits);
    const Vector r = x - __builtin_convertvector(k, Vector) * 0.693147181f;
    const Vector high = 1 / 24.f + r * (1 / 120.f + r * (1 / 720.f));
    return (1 + r * (1 + r * (0.5f + r * (1 / 6.f + r * high)))) * (Vector)((k + 127) << 23);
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

/* `rows` by `vectors` of a product. Both are constants, so that the sums stay in registers. */
INLINE void tile(Rows out, Rows start, Strided left, Rows right, int inner, int row, int column,
                 int rows, int vectors) {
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
static TARGET void product(Rows out, Rows start, Strided left, Rows right, int rows, int inner,
                           int columns) {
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
INLINE void linear(float *out, const float *in, int step, int rows, Layer layer, int inputs,
                   int outputs) {
    product(ROWS(out, outputs), ROWS(layer + inputs * outputs, 0), BY_ROW(in, step), ROWS(layer, outputs),
            rows, inputs, outputs);
}

/* A layer with one output, after a ReLU if `floor` is 0. */
INLINE float to_scalar(const float *in, float floor, Layer layer, int inputs) {
    Vector sum = {0};
    EACH(k, inputs) sum += vmax(AT(in, k), splat(floor)) * AT(layer, k);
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
