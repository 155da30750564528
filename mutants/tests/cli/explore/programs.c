// Small programs with one bug each. Usage: programs NAME bug|fix [CHILD]
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static int fixed, fds[2];
static char *child, text[64];
static _Atomic int length;
static pthread_mutex_t forks = PTHREAD_MUTEX_INITIALIZER;

// Runs a program whose stdout is `output`. It exits with 126 if it cannot be run.
static pid_t start(char *program, int output) {
    pid_t pid = vfork();
    if (pid == 0) {
        dup2(output, 1);
        execl(program, program, NULL);
        _exit(126);
    }
    return pid;
}

static pid_t start_child(void) {
    if (pipe2(fds, O_CLOEXEC)) exit(2);
    pid_t pid = start(child, fds[1]);
    if (pid < 0) exit(2);
    close(fds[1]);
    return pid;
}

static void *drain(void *unused) {
    for (int got; (got = read(fds[0], text + length, 32)) > 0;) length += got; // the read
    return unused;
}

static int late_read(void) {
    pthread_t reader;
    pid_t pid = start_child();
    pthread_create(&reader, NULL, drain, NULL);
    waitpid(pid, NULL, 0); // the wait
    if (fixed) pthread_join(reader, NULL);
    return length ? 0 : 7;
}

// It is correct, since all that the child wrote is in the pipe. With `fix` it polls before it reads.
static int drains_after_wait(void) {
    pid_t pid = start_child(), sibling = start("/bin/true", 1);
    waitpid(pid, NULL, 0);
    struct pollfd ready = {fds[0], POLLIN, 0};
    fcntl(fds[0], F_SETFL, O_NONBLOCK);
    if (!fixed || poll(&ready, 1, 0) == 1) drain(NULL);
    waitpid(sibling, NULL, 0);
    return length ? 0 : 7;
}

static int epolls_after_wait(void) {
    pid_t pid = start_child(), sibling = start("/bin/true", 1);
    struct epoll_event event = {.events = EPOLLIN};
    int set = epoll_create1(0);
    epoll_ctl(set, EPOLL_CTL_ADD, fds[0], &event);
    fcntl(fds[0], F_SETFL, O_NONBLOCK);
    waitpid(pid, NULL, 0);
    if (!fixed || epoll_wait(set, &event, 1, 0) == 1) drain(NULL);
    waitpid(sibling, NULL, 0);
    return length ? 0 : 7;
}

// It is correct too, but learns of the child's end from another pipe, which misfire does not follow.
static int drains_after_hang_up(void) {
    int alive[2];
    if (pipe(alive)) return 2;
    pid_t pid = start_child();
    close(alive[1]);
    if (read(alive[0], text, 1)) return 2;
    pid_t sibling = start("/bin/true", 1);
    struct pollfd ready = {fds[0], POLLIN, 0};
    fcntl(fds[0], F_SETFL, O_NONBLOCK);
    if (!fixed || poll(&ready, 1, 0) == 1) drain(NULL);
    waitpid(pid, NULL, 0);
    waitpid(sibling, NULL, 0);
    return length ? 0 : 7;
}

static void *run_true(void *unused) {
    pthread_mutex_lock(&forks);
    pid_t pid;
    if (posix_spawn(&pid, "/bin/true", NULL, NULL, (char *[]){"true", NULL}, NULL)) exit(2);
    waitpid(pid, NULL, 0);
    pthread_mutex_unlock(&forks);
    return unused;
}

static int busy_file(void) {
    pthread_t other;
    int status;
    if (chdir(getenv("TMPDIR"))) return 2;
    pthread_create(&other, NULL, run_true, NULL);
    if (fixed) pthread_mutex_lock(&forks);
    int file = open("job", O_WRONLY | O_CREAT | O_CLOEXEC, 0755);
    dprintf(file, "#!/bin/sh\n");
    close(file);
    if (fixed) pthread_mutex_unlock(&forks);
    waitpid(start("./job", 1), &status, 0);
    pthread_join(other, NULL);
    return status ? 7 : 0;
}

static void *answer(void *unused) {
    dprintf(fds[1], "ok");
    return unused;
}

// It is correct, and gives its thread 45 ms.
static int short_timeout(void) {
    pthread_t other;
    if (pipe(fds)) return 2;
    pthread_create(&other, NULL, answer, NULL);
    struct pollfd ready = {fds[0], POLLIN, 0};
    return poll(&ready, 1, 45) == 1 ? 0 : 7;
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec / 1e9;
}

// It is correct, and spins for its thread: for ever, or with `fix` for two seconds.
static int spin(void) {
    pthread_t other;
    if (pipe(fds)) return 2;
    pthread_create(&other, NULL, answer, NULL);
    struct pollfd ready = {fds[0], POLLIN, 0};
    for (double start = seconds(); poll(&ready, 1, 0) != 1;)
        if (fixed && seconds() > start + 2) return 7;
    return 0;
}

static int unlucky_seed(void) {
    unsigned char byte;
    return getrandom(&byte, 1, 0) == 1 && byte % 2 ? 7 : 0;
}

static int one_read(void) {
    pid_t pid = start_child();
    if (fixed) drain(NULL);
    else length = read(fds[0], text, 32);
    waitpid(pid, NULL, 0);
    return strcmp(text, "done") ? 7 : 0;
}

static void ignore(int signal) { (void)signal; }

// It never retries a call. That is a bug only with a handler that has no SA_RESTART.
static int no_retry(void) {
    struct sigaction action = {.sa_handler = ignore, .sa_flags = fixed ? SA_RESTART : 0};
    sigaction(SIGWINCH, &action, NULL);
    return waitpid(start(child, 1), NULL, 0) < 0 && errno == EINTR ? 7 : 0;
}

// If the parent keeps its own copy of the write end, a child's death brings no end of file.
static int kept_pipe(void) {
    if (pipe(fds)) return 2;
    pid_t pid = start(child, fds[1]);
    if (pid < 0) return 2;
    if (fixed) close(fds[1]);
    int got = read(fds[0], text, 1);
    waitpid(pid, NULL, 0);
    return got == 1 ? 0 : 2;
}

// The next four need a virtual clock, on which a sleep ends only when all else is at rest.
static void leave(int signal) { _exit(signal != SIGTERM); }

static int stop(pid_t pid) {
    int status;
    usleep(1000);
    kill(pid, SIGTERM);
    waitpid(pid, &status, 0);
    return status ? 7 : 0;
}

static int worker(void) {
    signal(SIGTERM, leave);
    return pause();
}

// The child may not have its handler yet.
static int slow_start(void) {
    pid_t pid;
    if (posix_spawn(&pid, "./programs", NULL, NULL, (char *[]){"programs", "worker", NULL}, NULL)) return 2;
    return stop(pid);
}

// The child says that it is ready before it has its handler.
static int early_ready(void) {
    if (pipe(fds)) return 2;
    pid_t pid = fork();
    if (pid == 0) {
        if (fixed) signal(SIGTERM, leave);
        dprintf(fds[1], "ready");
        worker();
    }
    return read(fds[0], text, 32) > 0 ? stop(pid) : 2;
}

// The parent lists a folder, and names no file that its child names.
static int listing(void) {
    int found = 0;
    if (chdir(getenv("TMPDIR"))) return 2;
    if (fork() == 0) _exit(mkdir("made", 0755));
    if (fixed) wait(NULL);
    usleep(1000);
    DIR *folder = opendir(".");
    for (struct dirent *entry; (entry = readdir(folder));) found |= !strcmp(entry->d_name, "made");
    wait(NULL);
    return found ? 0 : 7;
}

// With `fix` it dies of SIGTERM, as Node does. Otherwise its handler exits and forgets the child.
static void die(int number) {
    if (!fixed) _exit(0);
    signal(number, SIG_DFL);
    raise(number);
}

static int forgets_child(void) {
    signal(SIGTERM, die);
    pid_t pid = fork();
    if (pid == 0) {
        for (;;) pause();
    }
    if (pid < 0) return 2;
    kill(pid, SIGKILL);
    return waitpid(pid, NULL, 0) != pid;
}

static int save(void) {
    int file = open(fixed ? "state.new" : "state", O_WRONLY | O_CREAT | O_TRUNC, 0644);
    if (file < 0 || write(file, "new\n", 4) != 4) return 2;
    return fixed && rename("state.new", "state") ? 2 : 0;
}

int main(int count, char **words) {
    fixed = count > 2 && !strcmp(words[2], "fix");
    child = count > 3 ? words[3] : NULL;
#define PROGRAM(name) if (!strcmp(words[1], #name)) return name();
    PROGRAM(late_read) PROGRAM(busy_file) PROGRAM(short_timeout) PROGRAM(unlucky_seed)
    PROGRAM(one_read) PROGRAM(no_retry) PROGRAM(kept_pipe) PROGRAM(save) PROGRAM(spin)
    PROGRAM(worker) PROGRAM(slow_start) PROGRAM(early_ready) PROGRAM(listing) PROGRAM(forgets_child)
    PROGRAM(drains_after_wait) PROGRAM(epolls_after_wait) PROGRAM(drains_after_hang_up)
    return 2;
}
