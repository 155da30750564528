#!/bin/sh
# The machine's first process. It runs each test alone, and prints the lines that results.rs reads.
set -eu
export PATH=/usr/bin:/bin HOME=/tmp
INSTA_WORKSPACE_ROOT=$(cat /misfire/checkout)
export INSTA_WORKSPACE_ROOT

busybox mount -t proc proc /proc
busybox mount -t sysfs sysfs /sys
busybox mount -t devtmpfs devtmpfs /dev
mkdir -p /dev/pts /dev/shm
busybox mount -t devpts devpts /dev/pts
busybox mount -t tmpfs tmpfs /dev/shm
ln -s /proc/self/fd /dev/fd
ln -s fd/0 /dev/stdin
ln -s fd/1 /dev/stdout
ln -s fd/2 /dev/stderr
chmod 1777 /tmp
busybox ip link set lo up
echo '127.0.0.1 localhost' >/etc/hosts
# An installed system loads these on demand, and has compiled its Python modules.
for module in unix/unix ipv4/inet ipv4/tcp ipv4/udp; do
    busybox insmod "$(busybox find /lib/modules/ -path "*/net/${module}_diag.ko*")"
done
python3 -c 'import ctypes, fcntl, select, signal, socket, struct, subprocess, threading, tty'
echo 1 >/proc/sys/kernel/yama/ptrace_scope

as_user() {
    setpriv --reuid=1000 --regid=1000 --clear-groups "$@" </dev/null
}

echo "@ system $(uname -srm), user $(as_user id -u), ptrace_scope $(cat /proc/sys/kernel/yama/ptrace_scope)"
while read -r suite && read -r binary && read -r package; do
    mkdir -p "$package" "${binary%/*/*/*}/tmp"
    chown -R 1000:1000 "$package" "${binary%/*/*/*}"
    "$binary" --list --format=terse >/misfire/all
    "$binary" --list --format=terse --ignored >/misfire/ignored
    sed -i "s|^|$suite/|; s/: test$//" /misfire/all /misfire/ignored
    grep -v -x -F -f /misfire/ignored /misfire/all | grep -F -f /misfire/filters |
        grep -v -F -f /misfire/skips >"/misfire/chosen-$suite" || true
    sed 's/^/@ listed /' /misfire/all
    sed 's/^/@ ignored /' /misfire/ignored
    sed 's/^/@ chosen /' "/misfire/chosen-$suite"
done </misfire/suites

while read -r suite && read -r binary && read -r package; do
    cd "$package"
    while read -r test; do
        code=0
        read -r before </proc/uptime
        as_user timeout --kill-after=10 600 "$binary" --exact "${test#*/}" >/misfire/log 2>&1 || code=$?
        read -r after </proc/uptime
        sed 's/^/| /' /misfire/log
        printf '\n@ ended %s\n' "$test $code $before $after"
    done <"/misfire/chosen-$suite"
done </misfire/suites
busybox reboot -f
