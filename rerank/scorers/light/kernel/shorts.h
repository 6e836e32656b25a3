/* Products of 16-bit whole numbers, which x86 multiplies two to a lane. Included like vectors.h.
 *
 * Every row and column is scaled to a length of at most LONGEST, so no sum can overflow. That keeps
 * four digits. Eight bits keep two, which moves rankings and would make them differ by processor.
 * Arm multiplies 16 bits no faster than floats, so there a lane holds one float. */
#define Shorts OWN(Shorts)
#define Sums OWN(Sums)
#define widened OWN(widened)
#define narrow_two OWN(narrow_two)
#define to_shorts OWN(to_shorts)
#define add_lanes OWN(add_lanes)
#define pack_columns OWN(pack_columns)
#define unit_of_columns OWN(unit_of_columns)
#define factor_of OWN(factor_of)
#define rows_of OWN(rows_of)
#define short_tile OWN(short_tile)
#define group_product OWN(group_product)
#define short_product OWN(short_product)
#define narrow_product OWN(narrow_product)

#define PER_LANE (LANES == 4 ? 1 : 2)

typedef int16_t Shorts __attribute__((vector_size(2 * LANES), aligned(2), may_alias));
#if LANES == 4
typedef Vector Sums;
#else
typedef Bits Sums;
#endif

INLINE Vector widened(const int16_t *at) {
#if LANES == 16
    return _mm512_cvtepi32_ps(_mm512_cvtepi16_epi32((__m256i)*(const Shorts *)at));
#elif LANES == 8
    return _mm256_cvtepi32_ps(_mm256_cvtepi16_epi32((__m128i)*(const Shorts *)at));
#else
    return __builtin_convertvector(__builtin_convertvector(*(const Shorts *)at, Bits), Vector);
#endif
}

/* Round two vectors, and write them end to end. */
INLINE void narrow_two(int16_t *out, Vector x, Vector y) {
#if LANES == 16
    const __m512i mixed = _mm512_packs_epi32(_mm512_cvtps_epi32(x), _mm512_cvtps_epi32(y));
    _mm512_storeu_si512(out, _mm512_permutexvar_epi64(_mm512_setr_epi64(0, 2, 4, 6, 1, 3, 5, 7), mixed));
#elif LANES == 8
    const __m256i mixed = _mm256_packs_epi32(_mm256_cvtps_epi32(x), _mm256_cvtps_epi32(y));
    _mm256_storeu_si256((__m256i *)out, _mm256_permute4x64_epi64(mixed, 0xD8));
#else
    *(Shorts *)out = __builtin_convertvector((Bits)(x + ROUNDER), Shorts);
    *(Shorts *)(out + LANES) = __builtin_convertvector((Bits)(y + ROUNDER), Shorts);
#endif
}

/* Write rows that lie end to end, raised to `floor`, and return what 1 stands for. */
INLINE float to_shorts(int16_t *out, const float *in, int rows, int size, float floor) {
    Vector most = {0}; /* its sum is no less than any row's squared length */
    for (int r = 0; r < rows; r++) {
        Vector squares = {0};
        EACH(k, size) squares += raised(AT(in, r * size + k), floor) * raised(AT(in, r * size + k), floor);
        most = vmax(most, squares);
    }
    const float unit = unit_for(lane_sum(most)), scale = 1 / unit;
    int k = 0;
    for (; k + LANES < rows * size; k += 2 * LANES)
        narrow_two(out + k, raised(AT(in, k), floor) * scale, raised(AT(in, k + LANES), floor) * scale);
    if (k < rows * size)
        *(Shorts *)(out + k) = __builtin_convertvector((Bits)(raised(AT(in, k), floor) * scale + ROUNDER), Shorts);
    return unit;
}

/* Make rows, raised to `floor`, the left side of a product. They lie end to end. */
INLINE Left rows_of(float *room, const float *in, int rows, int size, float floor) {
    if (PER_LANE == 2) return (Left){BY_ROW(room, size / 2), to_shorts((int16_t *)room, in, rows, size, floor)};
    if (floor > NO_FLOOR)
        EACH(k, rows * size) AT(room, k) = raised(AT(in, k), floor);
    return (Left){BY_ROW(floor > NO_FLOOR ? room : in, size), 1};
}

/* factor_of(), for columns whose length is known to be at most LONGEST units. */
INLINE Factor pack_columns(float *room, Rows in, int inner, int columns, float unit) {
    if (PER_LANE == 1) return (Factor){in, 1};
    const float scale = 1 / unit;
    for (int k = 0; k < inner; k += 2)
        EACH(c, columns) {
            const Bits low = (Bits)(AT(in.at, k * in.step + c) * scale + ROUNDER);
            const Bits high = k + 1 < inner ? (Bits)(AT(in.at, (k + 1) * in.step + c) * scale + ROUNDER) : (Bits){0};
            AT(room, k / 2 * PADDED(columns) + c) = (Vector)((low & 0xFFFF) | high << 16);
        }
    return (Factor){ROWS(room, PADDED(columns)), unit};
}

INLINE float unit_of_columns(Rows in, int inner, int columns) {
    Vector most = {0};
    EACH(c, columns) {
        Vector squares = {0};
        for (int k = 0; k < inner; k++) squares += AT(in.at, k * in.step + c) * AT(in.at, k * in.step + c);
        most = vmax(most, squares);
    }
    return unit_for(lane_max(most));
}

/* Make a matrix the right side of a product. `room` gets (inner / 2, columns), two rows to a lane. */
INLINE Factor factor_of(float *room, Rows in, int inner, int columns) {
    return pack_columns(room, in, inner, columns, unit_of_columns(in, inner, columns));
}

/* Add the products of the lane at `x` with each of y's. In assembly, VNNI needs no target of its
 * own, which older compilers lack. */
INLINE Sums add_lanes(Sums sums, const float *x, Vector y, int is_read_once) {
#if LANES == 4
    return sums + *x * y;
#else
    const Bits all = (Bits){0} + *(const Pair *)x;
#if defined(VNNI) && LANES == 16
    if (is_read_once) __asm__("vpdpwssd %2%{1to16%}, %1, %0" : "+v"(sums) : "v"(y), "m"(*(const Pair *)x));
    else __asm__("vpdpwssd %2, %1, %0" : "+v"(sums) : "v"(y), "v"(all));
    return sums;
#elif defined(VNNI)
    __asm__("%{vex%} vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(y), "x"(all));
    return sums;
#elif LANES == 16
    return sums + (Bits)_mm512_madd_epi16((__m512i)all, (__m512i)y);
#else
    return sums + (Bits)_mm256_madd_epi16((__m256i)all, (__m256i)y);
#endif
#endif
}

/* tile(), for rows that lie anywhere, each with its own unit. Their lanes are `step` apart. */
INLINE void short_tile(Rows out, Rows start, const float *const *left, int step, const float *units, Factor right,
                       int inner, int row, int column, int rows, int vectors) {
    Sums sums[8][3];
    UNROLLED for (int r = 0; r < rows; r++) UNROLLED
        for (int v = 0; v < vectors; v++) sums[r][v] = (Sums){0};
    const float *y = right.rows.at + column;
    /* A narrow tile has too little work in a lane to pay for a turn of the loop. Its `inner` is padded. */
    const size_t lanes = (inner + PER_LANE - 1) / PER_LANE, at_once = vectors == 1 ? 8 : 1;
    for (size_t first = 0; first < lanes; first += at_once) UNROLLED
        for (size_t k = 0; k < at_once; k++, y += right.rows.step) UNROLLED
            for (int r = 0; r < rows; r++) UNROLLED
                for (int v = 0; v < vectors; v++)
                    sums[r][v] = add_lanes(sums[r][v], left[r] + (first + k) * step, AT(y, v * LANES), vectors == 1);
    UNROLLED for (int r = 0; r < rows; r++) {
        const float unit = units[r] * right.unit;
        UNROLLED for (int v = 0; v < vectors; v++)
            AT(out.at, (size_t)(row + r) * out.step + column + v * LANES) =
                AT(start.at, (size_t)(row + r) * start.step + column + v * LANES)
                + unit * __builtin_convertvector(sums[r][v], Vector);
    }
}

/* product(), for GROUP rows of 16 bits that lie anywhere. `spare` has room for them as floats. */
INLINE void group_product(Rows out, Rows start, const int16_t *const *left, const float *units, Factor right, int inner,
                          int columns, float *spare) {
    enum { TALL = MANY_REGISTERS ? 8 : 4 };
    const float *own[GROUP];
    for (int r = 0; r < GROUP; r++) {
        own[r] = PER_LANE == 2 ? (const float *)left[r] : spare + r * inner;
        if (PER_LANE == 1)
            EACH(k, inner) AT(spare, r * inner + k) = widened(left[r] + k);
    }
    int c = 0;
    for (; c + 3 * LANES <= columns; c += 3 * LANES)
        for (int r = 0; r < GROUP; r += TALL)
            short_tile(out, start, own + r, 1, units + r, right, inner, r, c, TALL, 3);
    for (; c < columns; c += LANES) short_tile(out, start, own, 1, units, right, inner, 0, c, GROUP, 1);
}

/* product(), to WIDTH columns. Each tile also asks for one of the rows that the next text needs. */
INLINE void short_product(Rows out, Rows start, Left left, Factor right, int rows, int inner, Ahead *ahead) {
    const int step = left.lanes.column_step;
    for (int c = 0; c < WIDTH; c += 3 * LANES)
        for (int r = 0, tall; r < rows; r += tall) {
            const float *own[GROUP];
            float units[GROUP];
            UNROLLED for (int i = 0; i < GROUP; i++)
                own[i] = left.lanes.at + (r + i) * left.lanes.row_step, units[i] = left.unit;
            fetch_ahead(ahead);
            tall = MANY_REGISTERS && r + 4 < rows ? 8 : 4;
            if (tall == 8) short_tile(out, start, own, step, units, right, inner, r, c, 8, 3);
            else short_tile(out, start, own, step, units, right, inner, r, c, 4, 3);
        }
}

/* product() of rows of WIDTH, to any number of columns. */
INLINE void narrow_product(Rows out, Rows start, Left left, Factor right, int rows, int columns) {
    EACH(c, columns)
        for (int r = 0; r < rows; r += GROUP) {
            const float *own[GROUP];
            float units[GROUP];
            UNROLLED for (int i = 0; i < GROUP; i++)
                own[i] = left.lanes.at + (r + i) * left.lanes.row_step, units[i] = left.unit;
            short_tile(out, start, own, 1, units, right, WIDTH, r, c, GROUP, 1);
        }
}
