/* A call's two large blocks are kept for the next. malloc() would keep them too, but for each thread
 * that has ever called, and in a server those are many. Only the GIL's holder may use these. */
enum { SPARE_BLOCKS = 4, LARGEST_SPARE = 1 << 24 };

typedef struct {
    char *at; /* NULL if memory ran out */
    size_t size;
} Block;

static Block spares[SPARE_BLOCKS];

static Block borrow(size_t size) {
    Block *best = NULL;
    for (Block *own = spares; own < spares + SPARE_BLOCKS; own++)
        if (own->size >= size && (!best || own->size < best->size)) best = own;
    if (!best) return (Block){malloc(size + size / 2), size + size / 2};
    const Block taken = *best;
    *best = (Block){0};
    return taken;
}

static void give_back(Block block) {
    Block *smallest = spares;
    for (Block *own = spares; own < spares + SPARE_BLOCKS; own++)
        if (own->size < smallest->size) smallest = own;
    const int is_kept = block.at && block.size > smallest->size && block.size <= LARGEST_SPARE;
    free(is_kept ? smallest->at : block.at);
    if (is_kept) *smallest = block;
}
