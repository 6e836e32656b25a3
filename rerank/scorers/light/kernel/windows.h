/* Which parts of a long text a model reads, as windows.py chooses them; tests hold them equal. */
enum { MAX_WINDOWS = 4, STEPS_PER_FOCUS = 4 };

/* Windows start a step apart, and the last ends with the text. */
static inline int window_count(int length, int size, int step) { return 1 + (length - size + step - 1) / step; }

static inline int window_step(int size) { return size < 2 ? 1 : size * 3 / 4; }

/* Write all windows of this size, or the `most` that hold most of the query's words. Returns how many. */
static int best_windows(Words query, Words text, const uint32_t *terms, int size, int step, int most, Words *chosen) {
    const int count = window_count(text.count, size, step);
    double promises[MAX_WINDOWS + 1];
    Words best[MAX_WINDOWS + 1];
    for (int number = 0; number < count; number++) {
        const int start = at_most(number * step, text.count - size);
        double promise = 0;
        for (int i = 0; count > most && i < query.count; i++) {
            int times = 0;
            for (int j = start; j < start + size; j++) times += terms[j] == query.words[i].row->term;
            promise += (double)query.words[i].row->idf * times / (times + 0.3);
        }
        int place = at_most(number, most);
        for (; place && promises[place - 1] < promise; place--)
            promises[place] = promises[place - 1], best[place] = best[place - 1];
        promises[place] = promise, best[place] = (Words){text.words + start, size};
    }
    memcpy(chosen, best, at_most(count, most) * sizeof *best);
    return at_most(count, most);
}

/* Write up to MAX_WINDOWS + 1 windows, and return how many. `terms` has room for the text's. */
static int choose_windows(Words query, Words text, uint32_t *terms, int window, int focus, Words *chosen) {
    if (text.count <= window) return *chosen = text, 1;
    const int has_focus = STEPS_PER_FOCUS <= focus && focus < window && 2 * window < text.count;
    if (has_focus || window_count(text.count, window, window_step(window)) > MAX_WINDOWS)
        for (int j = 0; j < text.count; j++) terms[j] = text.words[j].row->term;
    const int count = best_windows(query, text, terms, window, window_step(window), MAX_WINDOWS, chosen);
    return count
           + (has_focus ? best_windows(query, text, terms, focus, focus / STEPS_PER_FOCUS, 1, chosen + count) : 0);
}
