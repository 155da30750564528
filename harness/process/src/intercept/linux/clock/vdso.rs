//! Makes a new program read the virtual time without a system call.
//!
//! Our code goes into the unused end of its vDSO, whose symbols then point there. At its first
//! system call, the program maps the clock's page. If the vDSO cannot be patched, it is hidden from
//! the program. If the page cannot be mapped, our code makes system calls. Both are only slower.

use nix::errno::Errno;

use super::super::decode::word;
use super::super::state::State;
use super::super::thread::{Purpose, Result, Thread};
use crate::sys::{ClockCode, ClockPage};
use crate::without;

const PAGE: usize = 4096;
const HEADER_SIZE: usize = 64;
const SYMBOL_SIZE: usize = 24;
const DYNAMIC_SYMBOLS: u32 = 11;

/// What to write at which offsets of the vDSO, which is the same in every process.
pub(super) struct Patch {
    code: (u64, &'static [u8]),
    /// The value of each symbol that is replaced.
    symbols: Vec<(u64, u64)>,
}

fn number<const SIZE: usize>(image: &[u8], at: usize) -> Option<usize> {
    let mut bytes = [0; 8];
    bytes[..SIZE].copy_from_slice(image.get(at..at.checked_add(SIZE)?)?);
    Some(usize::from_le_bytes(bytes))
}

/// The offset of an ELF file's section headers, and their number. They come last in a vDSO.
fn sections(header: &[u8]) -> Option<(usize, usize)> {
    Some((number::<8>(header, 0x28)?, number::<2>(header, 0x3C)?))
}

impl Patch {
    fn read(thread: &Thread, vdso: u64) -> Option<Self> {
        let (first, count) = sections(&thread.tracee.read(vdso, HEADER_SIZE).ok()??)?;
        let size = first.checked_add(count * HEADER_SIZE)?;
        (size <= 16 * PAGE && !without::is_disabled("vdso")).then_some(())?;
        Self::of(&thread.tracee.read(vdso, size).ok()??)
    }

    fn of(image: &[u8]) -> Option<Self> {
        let (ClockCode { bytes, functions }, (first, count)) =
            (ClockCode::get()?, sections(image)?);
        let at = image.len().next_multiple_of(16);
        (at + bytes.len() <= image.len().next_multiple_of(PAGE)).then_some(())?;
        let section = |index: usize| first + index * HEADER_SIZE;
        let is_table = |&at: &usize| number::<4>(image, at + 4) == Some(DYNAMIC_SYMBOLS as usize);
        let table = (0..count).map(section).find(is_table)?;
        let names = number::<8>(image, section(number::<4>(image, table + 40)?) + 24)?;
        let (start, size) = (
            number::<8>(image, table + 24)?,
            number::<8>(image, table + 32)?,
        );
        let replacement = |symbol: usize| {
            let name = image.get(names + number::<4>(image, symbol)?..)?;
            let name = name.split(|&byte| byte == 0).next()?;
            let name = name.strip_prefix(b"__vdso_").unwrap_or(name);
            let (_, offset) = functions.iter().find(|(ours, _)| ours.as_bytes() == name)?;
            Some((symbol as u64 + 8, (at + offset) as u64))
        };
        let symbols = (start..start + size).step_by(SYMBOL_SIZE);
        let symbols = Vec::from_iter(symbols.filter_map(replacement));
        let code = (at as u64, bytes);
        (symbols.len() >= functions.len()).then_some(Self { code, symbols })
    }

    /// Gives the address of the code.
    fn apply(&self, thread: &Thread, vdso: u64) -> Result<u64> {
        thread.tracee.write_code(vdso + self.code.0, self.code.1)?;
        for &(at, value) in &self.symbols {
            thread.tracee.write_code(vdso + at, &value.to_ne_bytes())?;
        }
        Ok(vdso + self.code.0)
    }
}

impl Thread {
    /// Removes the vDSO from the auxiliary vector on a new program's stack.
    fn hide_vdso(&self) -> Result {
        let read = |at| Result::Ok(word(&self.tracee.read(at, 8)?.ok_or(Errno::EFAULT)?, 0));
        // The vector comes after the count of arguments, the arguments and the environment.
        let stack = self.tracee.registers()?.stack();
        let mut at = stack + 8 * (read(stack)? + 2);
        while read(at)? != 0 {
            at += 8;
        }
        for at in (at + 8..).step_by(16) {
            match read(at)? {
                libc::AT_NULL => break,
                libc::AT_SYSINFO_EHDR => {
                    _ = self.tracee.write(at, &libc::AT_IGNORE.to_ne_bytes())?
                }
                _ => {}
            }
        }
        Ok(())
    }
}

impl State {
    pub(super) fn patch_vdso(&mut self, thread: &mut Thread) -> Result {
        let Some(vdso) = thread.auxiliary_value(libc::AT_SYSINFO_EHDR) else {
            return Ok(());
        };
        // A 32-bit program has another vDSO. Its first call ends the run.
        if vdso >> 32 == 0 {
            return Ok(());
        }
        let patch = &mut self.clock()?.patch;
        let patch = patch.get_or_insert_with(|| Patch::read(thread, vdso));
        match patch.as_ref().map(|patch| patch.apply(thread, vdso)) {
            Some(Ok(code)) => {
                self.process(thread.pid)?.clock.code = code;
                thread.upgrade = Some(Purpose::OpenClock);
                Ok(())
            }
            Some(Err(Errno::ESRCH)) => Err(Errno::ESRCH),
            _ => {
                self.note("the vDSO cannot be patched here, so each read of the clock is a slow system call, and a program that finds the vDSO through /proc reads real time".into());
                thread.hide_vdso()
            }
        }
    }

    /// Uses this entry for a step of mapping the clock's page.
    pub fn map_clock(&mut self, thread: &mut Thread, step: Purpose) -> Result {
        match step {
            Purpose::MapClock(fd) => {
                let access = (libc::PROT_READ | libc::PROT_WRITE) as u64;
                let args = [
                    0,
                    ClockPage::SIZE as u64,
                    access,
                    libc::MAP_SHARED as u64,
                    fd,
                ];
                thread.inject(step, libc::SYS_mmap, &args)
            }
            Purpose::CloseClock(fd) => thread.inject(step, libc::SYS_close, &[fd]),
            _ => {
                let path = thread.scratch((self.clock()?.page.path() + "\0").as_bytes())?;
                let args = [
                    libc::AT_FDCWD as u64,
                    path,
                    (libc::O_RDWR | libc::O_CLOEXEC) as u64,
                ];
                thread.inject(step, libc::SYS_openat, &args)
            }
        }
    }

    pub fn after_mapping_step(
        &mut self,
        thread: &mut Thread,
        step: Purpose,
        result: Result<u64>,
    ) -> Result {
        thread.upgrade = match step {
            Purpose::OpenClock => result.ok().map(Purpose::MapClock),
            Purpose::MapClock(fd) => {
                let code = self.process(thread.pid)?.clock.code;
                (thread.tracee).write_code(code, &result.unwrap_or(0).to_ne_bytes())?;
                Some(Purpose::CloseClock(fd))
            }
            _ => None,
        };
        Ok(())
    }
}
