/* Vector arithmetic. Included once per instruction set, with LANES, TARGET and OWN() defined. */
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
    const Bits greater = x > y;
    return (Vector)((greater & (Bits)x) | (~greater & (Bits)y));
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

INLINE Vector vtanh(Vector x) { /* for x >= 0 */
    const Vector e = vexp(-2 * x);
    return (1 - e) / (1 + e);
}

INLINE float lane_sum(Vector x) {
    float quarter[4] = {0};
    for (int i = 0; i < LANES; i += 4)
        for (int j = 0; j < 4; j++) quarter[j] += x[i + j];
    return (quarter[0] + quarter[2]) + (quarter[1] + quarter[3]);
}

INLINE float lane_max(Vector x) {
    float most = x[0];
    for (int i = 1; i < LANES; i++) most = x[i] > most ? x[i] : most;
    return most;
}

/* `rows` by `vectors` of a product. Both are constants, so that the sums stay in registers. */
INLINE void tile(float *out, const float *left, int row_step, int inner_step, int inner,
                 const float *right, int columns, const float *bias, int rows, int vectors) {
    Vector sums[8][3];
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < vectors; v++) sums[r][v] = bias ? AT(bias, v * LANES) : splat(0);
    for (int k = 0; k < inner; k++, left += inner_step, right += columns)
        for (int r = 0; r < rows; r++)
            for (int v = 0; v < vectors; v++) sums[r][v] += left[r * row_step] * AT(right, v * LANES);
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < vectors; v++) AT(out, r * columns + v * LANES) = sums[r][v];
}

/* out (rows, columns) = left (rows, inner) @ right (inner, columns) + bias. */
static TARGET void product(float *out, const float *left, int row_step, int inner_step, int rows,
                           int inner, const float *right, int columns, const float *bias) {
    int c = 0;
    for (; c + 3 * LANES <= columns; c += 3 * LANES) {
        int r = 0;
        for (; LANES == 16 && r + 4 < rows; r += 8) /* only AVX-512 has the registers for it */
            tile(out + r * columns + c, left + r * row_step, row_step, inner_step, inner,
                 right + c, columns, bias ? bias + c : NULL, 8, 3);
        for (; r < rows; r += 4)
            tile(out + r * columns + c, left + r * row_step, row_step, inner_step, inner,
                 right + c, columns, bias ? bias + c : NULL, 4, 3);
    }
    for (; c < columns; c += LANES)
        for (int r = 0; r < rows; r += 8)
            tile(out + r * columns + c, left + r * row_step, row_step, inner_step, inner,
                 right + c, columns, bias ? bias + c : NULL, 8, 1);
}

/* Rows of `in` start `step` apart. A step shorter than `inputs` makes it a convolution. */
INLINE void linear(float *out, const float *in, int step, int rows, Layer layer, int inputs,
                   int outputs) {
    product(out, in, step, 1, rows, inputs, layer, outputs, layer + inputs * outputs);
}

/* A layer with one output, after a ReLU if `floor` is 0. */
INLINE float to_scalar(const float *in, float floor, Layer layer, int inputs) {
    float sum = layer[inputs * BLOCK];
    for (int k = 0; k < inputs; k++) sum += (in[k] > floor ? in[k] : floor) * layer[k * BLOCK];
    return sum;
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
