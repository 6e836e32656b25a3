/* Finding format 2's words with their wholes, as tokeniser_v2.py does; tests hold them equal. */
enum { LONGEST_HAN_WORD = 4, LONGEST_CODE = 64 };
enum { FIRST_COMMON_HAN = 0x4E00, COMMON_HAN = 0xA000 - 0x4E00 };

typedef struct {
    Index vocabulary;
    const int32_t *simplified; /* (COMMON_HAN) */
} Wholes;

static inline Py_UCS4 narrow_at(Text text, int at) { return narrow(char_at(text, at)); }

static inline int is_joint(Py_UCS4 c) { return c == '-' || c == '.' || c == '_' || c == '/'; }

static inline int starts_part(Py_UCS4 c) { return class_of(c) == LETTER || class_of(c) == DIGIT; }

/* Return the length of the lexicon's longest word at `start`, or 1, and set its id. */
static int han_word(const Wholes *known, Text text, int start, int64_t *id) {
    uint64_t hashes[1 + LONGEST_HAN_WORD] = {known->vocabulary.seed};
    int size = 0;
    for (Py_UCS4 c; size < LONGEST_HAN_WORD && class_of(c = narrow_at(text, start + size)) == HAN; size++) {
        hashes[size + 1] = absorb(
            hashes[size], c - FIRST_COMMON_HAN < COMMON_HAN ? (Py_UCS4)known->simplified[c - FIRST_COMMON_HAN] : c);
        prefetch_slot(&known->vocabulary, hashes[size + 1]);
    }
    for (; size > 1; size--)
        if ((*id = 1 + row_of(&known->vocabulary, hashes[size]))) return size;
    *id = 0;
    return 1;
}

/* Lexicon.whole_id() of the ASCII from `start` to `end`. `joints` drops or unifies its joints. */
static int64_t code_id(const Wholes *known, Text text, int start, int end, int joints) {
    uint64_t hash = known->vocabulary.seed;
    uint32_t checksum = UINT32_MAX;
    for (int at = start; at < end; at++) {
        Py_UCS4 c = narrow_at(text, at);
        if (joints && is_joint(c)) {
            if (class_of(narrow_at(text, at - 1)) != DIGIT || class_of(narrow_at(text, at + 1)) != DIGIT) continue;
            c = '.';
        }
        hash = absorb(hash, c);
        checksum = with_byte(checksum, lower(c));
    }
    const int64_t row = row_of(&known->vocabulary, hash);
    return CODE | (row < 0 ? UNLISTED | ~checksum % UNLISTED : row + 1);
}

/* Write the parts of the chain at `*at`, move past it, and return their number. */
static int read_chain(const Index *index, const Wholes *known, Text text, int *at, Word *found) {
    const int start = *at;
    int count = 0, next = start, end, first_end = 0, last_start;
    int has_digit = 0;
    do {
        has_digit |= class_of(narrow_at(text, next)) == DIGIT;
        end = find_word(index, text, last_start = next, 2, found + count);
        if (!count++) first_end = end;
        next = end + is_joint(narrow_at(text, end));
    } while (starts_part(narrow_at(text, next)));
    *at = end;

    const Py_UCS4 after = narrow_at(text, end), before = narrow_at(text, start - 2);
    const int mark = after == '#' ? 1 : after == '+' && narrow_at(text, end + 1) == '+' ? 2 : 0;
    const int dot = narrow_at(text, start - 1) == '.'
                    && (Py_UNICODE_ISSPACE(before) || before == '(' || before == '/' || before >= 0x3000);
    if (!(has_digit || dot || mark) || end - start > LONGEST_CODE) return count;
    for (int i = start; i < end; i++)
        if (narrow_at(text, i) >= 128) return count;
    if (has_digit) {
        const int64_t id = code_id(known, text, start, end, 1);
        for (int part = 0; part < count; part++) found[part].whole = id;
        return count;
    }
    if (dot) found[0].whole = code_id(known, text, start - 1, first_end, 0);
    if (mark) found[count - 1].whole = code_id(known, text, last_start - (dot && count == 1), end + mark, 0);
    return count;
}

/* Most chains are one run of ASCII letters. If the one at `*at` is, write it and move past it. */
static inline __attribute__((always_inline)) int read_plain_word(const Index *index, Text text, int *at, Word *found) {
    uint64_t hash = index->seed;
    int end = *at;
    Py_UCS4 c;
    for (; ((c = char_at(text, end)) | 32) - 'a' < 26; end++) hash = absorb(hash, c | 32);
    const int ends_chain = c == ' ' || c == ',' || c == ')' || (c == '.' && char_at(text, end + 1) == ' ');
    if (end == *at || !ends_chain || narrow_at(text, *at - 1) == '.') return 0;
    *found = (Word){.hash = hash, .start = *at};
    *at = end + 1;
    return 1;
}

/* As find_words(), and also write the id of each word's whole. Needs no GIL. */
static int find_wholes(const Index *index, const Wholes *known, Text text, Word *found) {
    int count = 0;
    for (int at = 0; at < text.length;) {
        /* With its kind a constant, reading a character takes no branch. */
        if (text.kind == 1)
            while (read_plain_word(index, (Text){text.data, 1, text.length}, &at, found + count)) count++;
        if (text.kind == 2)
            while (read_plain_word(index, (Text){text.data, 2, text.length}, &at, found + count)) count++;
        const int first = class_of(narrow_at(text, at));
        if (first == LETTER || first == DIGIT) {
            count += read_chain(index, known, text, &at, found + count);
        } else if (first == HAN || first == SIGN) {
            int64_t id = 0;
            for (int left = first == HAN ? han_word(known, text, at, &id) : 1; left; left--) {
                at = find_word(index, text, at, 2, found + count);
                found[count++].whole = id;
            }
        } else {
            at++;
        }
    }
    return count;
}

/* The same for words that Python has found: a line for each, with its whole after a space. */
static int find_listed(const Index *index, const Wholes *known, Text text, int format, Word *found) {
    int count = 0;
    for (int at = 0, end; at < text.length; at = end + 1, count++) {
        int is_ascii = 1;
        const int start = 1 + find_word(index, text, at, format, found + count);
        for (end = start - 1; end < text.length && char_at(text, end) != '\n'; end++)
            is_ascii &= char_at(text, end) < 128;
        if (end <= start) continue;
        const Text whole = slice_of(text, start, end);
        const int64_t row = row_of(&known->vocabulary, hash_of(&known->vocabulary, whole));
        found[count].whole = CODE * is_ascii | (row < 0 ? UNLISTED | checksum_of(whole) % UNLISTED : row + 1);
    }
    return count;
}
