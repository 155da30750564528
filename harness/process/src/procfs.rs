//! Reading `/proc`. A process can vanish at any moment, so most readers treat a failure as "gone".

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::sync::OnceLock;

use nix::fcntl::{AT_FDCWD, OFlag};

use crate::{sys, without};

const PAGE: usize = 4096;

/// The fields of a thread's `status` that matter here.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ThreadStatus {
    pub name: String,
    pub state: u8,
    pub parent: u32,
    /// How many threads its process has.
    pub threads: usize,
    /// Its context switches, voluntary and involuntary.
    pub switches: u64,
    /// The signals that have a handler, signal 1 in bit 0.
    pub caught: u64,
}

impl ThreadStatus {
    /// Every look calls this twice for each thread, so it reads the fields in one pass, in file order.
    pub fn parse(mut bytes: &[u8]) -> Option<Self> {
        let mut next = |key: &str| {
            bytes = &bytes[sys::find(bytes, key.as_bytes())? + key.len()..];
            let value;
            (value, bytes) = bytes.split_at(sys::find(bytes, b"\n")?);
            Some(value)
        };
        let number =
            |value: &[u8], radix| u64::from_str_radix(str::from_utf8(value).ok()?, radix).ok();
        Some(Self {
            name: String::from_utf8_lossy(next("Name:\t")?).into_owned(),
            state: *next("\nState:\t")?.first()?,
            parent: number(next("\nPPid:\t")?, 10)? as u32,
            threads: number(next("\nThreads:\t")?, 10)? as usize,
            caught: number(next("\nSigCgt:\t")?, 16).unwrap_or(u64::MAX),
            switches: number(next("\nvoluntary_ctxt_switches:\t")?, 10)?
                + number(next("\nnonvoluntary_ctxt_switches:\t")?, 10)?,
        })
    }

    pub fn catches(&self, signal: i32) -> bool {
        self.caught & (1 << (signal - 1)) != 0
    }

    pub fn is_zombie(&self) -> bool {
        self.state == b'Z'
    }
}

/// Reads an open `/proc` file again, from the start, into `buffer`.
pub(crate) fn reread<'a>(file: &File, buffer: &'a mut Vec<u8>) -> io::Result<&'a [u8]> {
    let mut length = 0;
    loop {
        if buffer.len() < length + PAGE {
            // Unoptimised, `resize` would write byte by byte.
            buffer.extend_from_slice(&[0; PAGE]);
        }
        let count = match file.read_at(&mut buffer[length..], length as u64) {
            Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
            result => result?,
        };
        length += count;
        // The kernel fills most of a page whenever more is to come, so a short read is the last.
        if count < PAGE / 2 {
            return Ok(&buffer[..length]);
        }
    }
}

/// A `/proc` file reports a size of 0, so `fs::read` would start with reads of only 32 bytes.
/// Unlike [`reread`], it reads until the end: a long path in `maps` can make an earlier read short.
fn bytes(path: &str) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(PAGE);
    let mut file = File::open(path).ok()?.take(u64::MAX);
    file.read_to_end(&mut bytes).ok().map(|_| bytes)
}

pub(crate) fn text(path: &str) -> Option<String> {
    Some(String::from_utf8_lossy(&bytes(path)?).into_owned())
}

/// The value of the line `KEY: VALUE` in a file such as `status` or `fdinfo`.
pub(crate) fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines()
        .find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(':')?.trim()))
}

/// The entries of a folder that are numbers.
pub(crate) fn numbered(dir: &str) -> io::Result<Vec<u32>> {
    Ok(fs::read_dir(dir)?
        .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
        .collect())
}

pub(crate) fn pids_in(bytes: &[u8]) -> Vec<u32> {
    if bytes.is_empty() {
        return Vec::new();
    }
    String::from_utf8_lossy(bytes)
        .split_ascii_whitespace()
        .filter_map(|word| word.parse().ok())
        .collect()
}

pub(crate) fn threads(pid: u32) -> Vec<u32> {
    numbered(&format!("/proc/{pid}/task")).unwrap_or_default()
}

pub(crate) fn status(pid: u32, tid: u32) -> Option<ThreadStatus> {
    ThreadStatus::parse(&bytes(&format!("/proc/{pid}/task/{tid}/status"))?)
}

/// The arguments in a `cmdline` file, or `name` if it has none.
pub(crate) fn arguments(cmdline: &[u8], name: &str) -> Vec<String> {
    if cmdline.is_empty() {
        return vec![name.to_owned()];
    }
    let line = String::from_utf8_lossy(cmdline);
    line.split_terminator('\0').map(str::to_owned).collect()
}

/// Yama's `ptrace_scope`, or 0 without Yama.
pub(crate) fn ptrace_scope() -> u8 {
    let scope = text("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    scope.trim().parse().unwrap_or(0)
}

/// Whether the kernel lists each thread's children.
pub(crate) fn has_children_file() -> bool {
    static EXISTS: OnceLock<bool> = OnceLock::new();
    *EXISTS.get_or_init(|| {
        !without::is_disabled("children") && fs::metadata("/proc/thread-self/children").is_ok()
    })
}

/// Reads the start of `/proc/PID/FILE`, or nothing. It does not allocate, so the warden may call it.
pub(crate) fn read_start<'a>(pid: u32, file: &str, buffer: &'a mut [u8]) -> &'a [u8] {
    let mut path = [0; 40];
    let _ = write!(&mut path[..], "/proc/{pid}/{file}");
    let path = CStr::from_bytes_until_nul(&path).ok();
    match path.and_then(|path| sys::open_at(AT_FDCWD, path, OFlag::empty()).ok()) {
        Some(file) => sys::read(file, buffer),
        None => &[],
    }
}

/// The fields of a `stat` file after the name, starting with the state. It does not allocate.
pub(crate) fn stat_fields(stat: &[u8]) -> Option<impl Iterator<Item = &str>> {
    // The name may contain anything, even a parenthesis.
    let after_name = &stat[stat.iter().rposition(|&byte| byte == b')')? + 1..];
    Some(str::from_utf8(after_name).ok()?.split_ascii_whitespace())
}

/// The id of a process's parent. It does not allocate.
pub(crate) fn parent(pid: u32) -> Option<u32> {
    let mut buffer = [0; 256];
    let stat = read_start(pid, "stat", &mut buffer);
    stat_fields(stat)?.nth(1)?.parse().ok()
}

/// Every process's children, by a scan of the whole machine.
pub(crate) fn children_by_parent() -> BTreeMap<u32, Vec<u32>> {
    let mut children = BTreeMap::<u32, Vec<u32>>::new();
    for pid in numbered("/proc").unwrap_or_default() {
        if let Some(parent) = parent(pid) {
            children.entry(parent).or_default().push(pid);
        }
    }
    children
}

/// The descendants of `top`, parents first. One that is being reparented may be missed.
pub(crate) fn descendants(top: u32) -> Vec<u32> {
    let mut scanned = (!has_children_file()).then(children_by_parent);
    let mut found = vec![top];
    let mut seen = std::collections::BTreeSet::from([top]);
    let mut next = 0;
    while let Some(&pid) = found.get(next) {
        next += 1;
        let children = match &mut scanned {
            Some(scanned) => scanned.remove(&pid).unwrap_or_default(),
            None => threads(pid)
                .into_iter()
                .flat_map(|tid| {
                    pids_in(&bytes(&format!("/proc/{pid}/task/{tid}/children")).unwrap_or_default())
                })
                .collect(),
        };
        found.extend(children.into_iter().filter(|&child| seen.insert(child)));
    }
    found.split_off(1)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_that_lacks_a_fact_is_refused() {
        let lines = [
            "Name:\ta\n",
            "State:\tS (sleeping)\n",
            "PPid:\t3\n",
            "Threads:\t1\n",
            "SigCgt:\t0\n",
            "voluntary_ctxt_switches:\t5\n",
            "nonvoluntary_ctxt_switches:\t6\n",
        ];
        let whole = lines.concat();
        assert!(ThreadStatus::parse(whole.as_bytes()).is_some());
        for line in lines {
            let part = whole.replacen(line, "", 1);
            assert_eq!(ThreadStatus::parse(part.as_bytes()), None, "{line}");
        }
    }

    #[test]
    fn a_name_is_not_mistaken_for_a_field() {
        let fields = stat_fields(b"7 (a) S 9 (\xff) R 42 7").unwrap();
        assert_eq!(fields.collect::<Vec<_>>(), ["R", "42", "7"]);
        let status =
            b"Name:\tState:\tZ\xff\nState:\tS (sleeping)\nPPid:\t3\nThreads:\t2\nSigCgt:\t2000\n\
                       voluntary_ctxt_switches:\t5\nnonvoluntary_ctxt_switches:\t6\n";
        let status = ThreadStatus::parse(status).unwrap();
        assert_eq!(
            (
                status.state,
                status.parent,
                status.threads,
                status.switches,
                status.caught
            ),
            (b'S', 3, 2, 11, 0x2000)
        );
    }
}
