/* Sharing a call's steps between threads that last only as long as it does. */
enum { MOST_THREADS = 64, TRIES_BEFORE_NAPPING = 4000, NAP_MICROSECONDS = 50 };
enum { DISMISSED = -1 };

/* Does the parts of a step that no other thread has taken yet. The caller is thread 0. */
typedef void Work(void *call, int thread);

/* On a busy machine a helper may start after the call has ended. The caller waits only for those
 * that are at work, and the last to leave frees the team. */
typedef struct {
    void *call;
    Work *work;
    int step; /* odd while a step is open */
    int at_work, arrived, members;
    void *needed_next; /* memory that a later call will write to */
    size_t needed_size;
    PyThread_type_lock never_free; /* to wait for it is to nap */
#ifdef __GLIBC__
    cpu_set_t allowed;
#endif
} Team;

#define LOAD(shared) __atomic_load_n(&(shared), __ATOMIC_SEQ_CST)
#define ADD(shared, amount) __atomic_add_fetch(&(shared), amount, __ATOMIC_SEQ_CST)

/* Most waits inside a call end sooner than a sleeper would wake. */
static void wait_a_little(Team *team, int *tries) {
    if (*tries == TRIES_BEFORE_NAPPING) {
        PyThread_acquire_lock_timed(team->never_free, NAP_MICROSECONDS, 0);
        return;
    }
    ++*tries;
#ifdef __x86_64__
    _mm_pause();
#else
    for (volatile int idle = 0; idle < 20; idle++) continue;
#endif
}

static void leave(Team *team) {
    if (ADD(team->members, -1)) return;
    PyThread_release_lock(team->never_free);
    PyThread_free_lock(team->never_free);
    free(team);
}

static void help(void *argument) {
    Team *team = argument;
    const int thread = ADD(team->arrived, 1);
    for (int done = 0, tries = 0, step; (step = LOAD(team->step)) != DISMISSED;) {
        if (step % 2 == 0 || step == done) {
            wait_a_little(team, &tries);
            continue;
        }
        ADD(team->at_work, 1);
        if (LOAD(team->step) == step) team->work(team->call, thread);
        ADD(team->at_work, -1);
        done = step, tries = 0;
    }
#if defined(__GLIBC__) && defined(MADV_POPULATE_WRITE)
    /* A new page can take longer than a whole call. This changes no byte, so it may outlive the memory. */
    const uintptr_t page = sysconf(_SC_PAGESIZE), start = (uintptr_t)team->needed_next / page * page;
    if (thread == 1 && team->needed_size) madvise((void *)start, team->needed_size, MADV_POPULATE_WRITE);
#endif
    leave(team);
}

#ifdef __GLIBC__
static void *help_anywhere(void *team) {
    sched_setaffinity(0, sizeof(cpu_set_t), &((Team *)team)->allowed);
    help(team);
    return NULL;
}

/* After a pause, Linux may queue a new thread behind its parent rather than wake an idle core. So
 * a helper starts on any core but the caller's, and is then free to move. */
static int start_elsewhere(Team *team) {
    pthread_attr_t attributes;
    pthread_t thread;
    const int here = sched_getcpu();
    if (here < 0 || pthread_attr_init(&attributes)) return 0;
    cpu_set_t others = team->allowed;
    CPU_CLR(here, &others);
    const int started = CPU_COUNT(&others) && !pthread_attr_setaffinity_np(&attributes, sizeof others, &others)
                        && !pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED)
                        && !pthread_create(&thread, &attributes, help_anywhere, team);
    pthread_attr_destroy(&attributes);
    return started;
}
#else
static int start_elsewhere(Team *team) { return 0; }
#endif

static int calls_under_way; /* counted with the GIL */

#ifdef __GLIBC__
static void forget_calls(void) { calls_under_way = 0; } /* in a forked child, which has no other thread */
#endif

/* Returns NULL where the caller is to work alone. It may get fewer helpers than it asked for. */
static Team *start_team(void *call, int threads) {
    if (threads < 2) return NULL;
    Team own = {.call = call, .members = 1};
#ifdef __GLIBC__
    /* With a call on each core, a helper only costs time. */
    if (!sched_getaffinity(0, sizeof own.allowed, &own.allowed) && CPU_COUNT(&own.allowed) <= calls_under_way)
        return NULL;
#endif
    Team *team = malloc(sizeof *team);
    if (!team || !(own.never_free = PyThread_allocate_lock())) return free(team), NULL;
    PyThread_acquire_lock(own.never_free, NOWAIT_LOCK);
    *team = own;
    while (--threads) {
        ADD(team->members, 1);
        if (start_elsewhere(team) || PyThread_start_new_thread(help, team) != PYTHREAD_INVALID_THREAD_ID) continue;
        ADD(team->members, -1);
        break;
    }
    return team;
}

/* Let the helpers begin. The caller may do something else before it joins them. */
static void open_step(Team *team, Work *work) {
    if (team) team->work = work, ADD(team->step, 1);
}

/* Keep further helpers out, and wait for those that are at work. */
static void close_step(Team *team) {
    if (!team) return;
    ADD(team->step, 1);
    for (int tries = 0; LOAD(team->at_work);) wait_a_little(team, &tries);
}

static void dismiss(Team *team) {
    if (team) __atomic_store_n(&team->step, DISMISSED, __ATOMIC_SEQ_CST), leave(team);
}
