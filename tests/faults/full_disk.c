/* Preloaded into the harness's Postgres, whose working folder is its data folder.
 *
 * While a file `cannot_grow` is there, a write past the end of a file fails with ENOSPC, as on a
 * full ext4 or XFS. While `cannot_write` is there, every write to a file does, as on a full
 * copy-on-write file system. Sockets, pipes and the server's log are left alone.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

/* An offset of -1 is the file's position. */
static int no_room(int fd, off_t offset, size_t length) {
    struct stat file;
    int before = errno, frozen = !access("cannot_write", F_OK);
    int full = (frozen || !access("cannot_grow", F_OK)) && fd > STDERR_FILENO
        && !fstat(fd, &file) && S_ISREG(file.st_mode) && file.st_nlink
        && (frozen || (offset < 0 ? lseek(fd, 0, SEEK_CUR) : offset) + length > file.st_size);
    errno = full ? ENOSPC : before;
    return full;
}

static size_t total(const struct iovec *parts, int count) {
    return count ? parts->iov_len + total(parts + 1, count - 1) : 0;
}

#define REAL(name) ({ static __typeof__(name) *real; real ? real : (real = dlsym(RTLD_NEXT, #name)); })

ssize_t write(int fd, const void *data, size_t length) {
    return no_room(fd, -1, length) ? -1 : REAL(write)(fd, data, length);
}

ssize_t pwrite(int fd, const void *data, size_t length, off_t offset) {
    return no_room(fd, offset, length) ? -1 : REAL(pwrite)(fd, data, length, offset);
}

ssize_t pwritev(int fd, const struct iovec *parts, int count, off_t offset) {
    return no_room(fd, offset, total(parts, count)) ? -1 : REAL(pwritev)(fd, parts, count, offset);
}

int posix_fallocate(int fd, off_t offset, off_t length) {
    return no_room(fd, offset, length) ? ENOSPC : REAL(posix_fallocate)(fd, offset, length);
}
