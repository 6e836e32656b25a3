/* Products of 16-bit whole numbers, which x86 multiplies two to a lane. Included like vectors.h.
 *
 * Every row and column is scaled to a length of at most LONGEST, so no sum can overflow. That keeps
 * four digits. Eight bits keep two, which moves rankings and would make them differ by processor. */
#define Shorts OWN(Shorts)
#define widened OWN(widened)
#define to_shorts OWN(to_shorts)
#define add_pairs OWN(add_pairs)
#define short_tile OWN(short_tile)
#define factor_of OWN(factor_of)
#define group_product OWN(group_product)
#define short_product OWN(short_product)

typedef int16_t Shorts __attribute__((vector_size(2 * LANES), aligned(2), may_alias));

INLINE Vector widened(const int16_t *at) {
#if LANES == 16
    return _mm512_cvtepi32_ps(_mm512_cvtepi16_epi32((__m256i)*(const Shorts *)at));
#elif LANES == 8
    return _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32((__m128i)*(const Shorts *)at));
#else
    return __builtin_convertvector(__builtin_convertvector(*(const Shorts *)at, Bits), Vector);
#endif
}

/* Write rows end to end, and return what 1 stands for. */
INLINE float to_shorts(int16_t *out, Rows in, int rows, int size) {
    Vector most = {0}; /* its sum is no less than any row's squared length */
    for (int r = 0; r < rows; r++) {
        Vector squares = {0};
        EACH(k, size) squares += AT(in.at, r * in.step + k) * AT(in.at, r * in.step + k);
        most = vmax(most, squares);
    }
    const float unit = unit_for(lane_sum(most)), scale = 1 / unit;
    for (int r = 0; r < rows; r++)
        EACH(k, size) *(Shorts *)(out + r * size + k) =
            __builtin_convertvector((Bits)(AT(in.at, r * in.step + k) * scale + ROUNDER), Shorts);
    return unit;
}

#if LANES == 4 /* Arm multiplies 16 bits no faster than floats, so here they only save memory. */

INLINE Factor factor_of(float *room, Rows right, int inner, int columns) { return (Factor){right, 1}; }

INLINE void short_product(Rows out, Rows start, Rows left, Factor right, int rows, int inner, int columns,
                          float *spare) {
    product(out, start, BY_ROW(left.at, left.step), right.rows, rows, inner, columns);
}

INLINE void group_product(Rows out, Rows start, const int16_t *const *left, const float *units, Factor right,
                          int rows, int inner, int columns, float *spare) {
    for (int r = 0; r < GROUP; r++) EACH(k, inner) AT(spare, r * inner + k) = units[r] * widened(left[r] + k);
    product(out, start, BY_ROW(spare, inner), right.rows, rows, inner, columns);
}

#else

/* In assembly, VNNI needs no target of its own, which older compilers lack. */
INLINE Bits add_pairs(Bits sums, Bits x, Bits y) {
#if defined(VNNI) && LANES == 16
    __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(x), "v"(y));
    return sums;
#elif defined(VNNI)
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(x), "x"(y));
    return sums;
#elif LANES == 16
    return sums + (Bits)_mm512_madd_epi16((__m512i)x, (__m512i)y);
#else
    return sums + (Bits)_mm256_madd_epi16((__m256i)x, (__m256i)y);
#endif
}

/* Pack a matrix into `room`, (inner / 2, columns), with two rows' numbers in each lane. */
static TARGET Factor factor_of(float *room, Rows right, int inner, int columns) {
    Vector most = {0};
    EACH(c, columns) {
        Vector squares = {0};
        for (int k = 0; k < inner; k++) squares += AT(right.at, k * right.step + c) * AT(right.at, k * right.step + c);
        most = vmax(most, squares);
    }
    const float unit = unit_for(lane_max(most)), scale = 1 / unit;
    for (int k = 0; k < inner; k += 2)
        EACH(c, columns) {
            const Bits low = (Bits)(AT(right.at, k * right.step + c) * scale + ROUNDER);
            const Bits high = (Bits)(AT(right.at, (k + 1) * right.step + c) * scale + ROUNDER);
            AT(room, k / 2 * right.step + c) = (Vector)((low & 0xFFFF) | high << 16);
        }
    return (Factor){ROWS(room, right.step), unit};
}

INLINE void short_tile(Rows out, Rows start, const int16_t *const *left, const float *units, Factor right,
                       int inner, int row, int column, int rows, int vectors) {
    Bits sums[8][3];
    for (int r = 0; r < rows; r++)
        for (int v = 0; v < vectors; v++) sums[r][v] = (Bits){0};
    const float *y = right.rows.at + column;
    for (size_t k = 0; k < (size_t)inner / 2; k++, y += right.rows.step)
        for (int r = 0; r < rows; r++) {
            const Bits x = (Bits){0} + ((const Pair *)left[row + r])[k];
            for (int v = 0; v < vectors; v++) sums[r][v] = add_pairs(sums[r][v], x, (Bits)AT(y, v * LANES));
        }
    for (int r = row; r < row + rows; r++)
        for (int v = 0, c = column; v < vectors; v++, c += LANES)
            AT(out.at, r * out.step + c) = AT(start.at, r * start.step + c)
                + units[r] * right.unit * __builtin_convertvector(sums[r - row][v], Vector);
}

/* product(), for up to GROUP rows that lie anywhere, each with its own unit. All GROUP must exist. */
static TARGET void group_product(Rows out, Rows start, const int16_t *const *left, const float *units,
                                 Factor right, int rows, int inner, int columns, float *spare) {
    int c = 0;
    for (; c + 3 * LANES <= columns; c += 3 * LANES)
        if (MANY_REGISTERS && rows > 4) short_tile(out, start, left, units, right, inner, 0, c, 8, 3);
        else for (int r = 0; r < rows; r += 4) short_tile(out, start, left, units, right, inner, r, c, 4, 3);
    for (; c < columns; c += LANES) short_tile(out, start, left, units, right, inner, 0, c, 8, 1);
}

/* product(), with `spare` room for `left`. */
INLINE void short_product(Rows out, Rows start, Rows left, Factor right, int rows, int inner, int columns,
                          float *spare) {
    const float unit = to_shorts((int16_t *)spare, left, rows, inner);
    for (int first = 0; first < rows; first += GROUP) {
        const int16_t *own[GROUP];
        float units[GROUP];
        for (int r = 0; r < GROUP; r++) own[r] = (int16_t *)spare + at_most(first + r, rows - 1) * inner, units[r] = unit;
        group_product(ROWS(out.at + first * out.step, out.step), ROWS(start.at + first * start.step, start.step),
                      own, units, right, at_most(GROUP, rows - first), inner, columns, NULL);
    }
}

#endif
