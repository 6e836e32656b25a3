/* Sharing a job between threads that last only as long as it does. */
enum { MOST_HELPERS = 63, TRIES_BEFORE_SLEEPING = 4000 };

typedef void Work(Job *job, void *memory);

/* On a busy machine a helper may start after the job has ended. The caller does not wait for that:
 * whichever takes `turn` first keeps the other out, and the last to leave frees it. */
typedef struct {
    Work *work;
    Job *job;
    void *memory;
    PyThread_type_lock turn;
    int owners;
#ifdef __GLIBC__
    cpu_set_t allowed;
#endif
} Helper;

static void leave(Helper *helper) {
    if (__atomic_sub_fetch(&helper->owners, 1, __ATOMIC_ACQ_REL)) return;
    PyThread_free_lock(helper->turn);
    free(helper);
}

static void help(void *argument) {
    Helper *helper = argument;
    if (PyThread_acquire_lock(helper->turn, NOWAIT_LOCK)) {
        helper->work(helper->job, helper->memory);
        PyThread_release_lock(helper->turn);
    }
    leave(helper);
}

#ifdef __GLIBC__
static void *help_anywhere(void *helper) {
    sched_setaffinity(0, sizeof(cpu_set_t), &((Helper *)helper)->allowed);
    help(helper);
    return NULL;
}

/* After a pause, Linux may queue a new thread behind its parent rather than wake an idle core. So
 * a helper starts on any core but the caller's, and is then free to move. */
static int start_elsewhere(Helper *helper) {
    pthread_attr_t attributes;
    pthread_t thread;
    const int here = sched_getcpu();
    if (here < 0 || sched_getaffinity(0, sizeof(cpu_set_t), &helper->allowed) || pthread_attr_init(&attributes))
        return 0;
    cpu_set_t others = helper->allowed;
    CPU_CLR(here, &others);
    const int started = CPU_COUNT(&others) && !pthread_attr_setaffinity_np(&attributes, sizeof others, &others)
                        && !pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED)
                        && !pthread_create(&thread, &attributes, help_anywhere, helper);
    pthread_attr_destroy(&attributes);
    return started;
}
#else
static int start_elsewhere(Helper *helper) { return 0; }
#endif

/* Returns NULL if the system has no thread to give. */
static Helper *start_helper(Work *work, Job *job, void *memory) {
    Helper *helper = malloc(sizeof *helper);
    if (!helper) return NULL;
    *helper = (Helper){work, job, memory, PyThread_allocate_lock(), 2};
    if (helper->turn
        && (start_elsewhere(helper) || PyThread_start_new_thread(help, helper) != PYTHREAD_INVALID_THREAD_ID))
        return helper;
    if (helper->turn) PyThread_free_lock(helper->turn);
    free(helper);
    return NULL;
}

/* A helper that is at work ends within one text, which is often sooner than a sleeper would wake. */
static void dismiss(Helper *helper) {
    for (int tries = 0; !PyThread_acquire_lock(helper->turn, tries == TRIES_BEFORE_SLEEPING);) tries++;
    leave(helper);
}

/* Call with the GIL, which it releases. Returns 0 if memory ran out. */
static int in_threads(Work *work, Job *job, int threads) {
    Scratch unused;
    Helper *helpers[MOST_HELPERS];
    const size_t size = lay_out(&unused, job, NULL);
    threads = at_most(threads, 1 + MOST_HELPERS);
    char *memory = malloc(size * threads);
    if (!memory) return 0;
    int count = 0;
    while (count + 1 < threads && (helpers[count] = start_helper(work, job, memory + (count + 1) * size))) count++;
    Py_BEGIN_ALLOW_THREADS
    work(job, memory);
    while (count--) dismiss(helpers[count]);
    Py_END_ALLOW_THREADS
    free(memory);
    return 1;
}
