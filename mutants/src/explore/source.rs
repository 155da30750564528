//! Finds the source line of a recorded call, from its stack and the program's debug information.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use addr2line::Context;
use addr2line::gimli::{self, CfaRule, EndianSlice, NativeEndian, RegisterRule, UnwindSection};
use itertools::Itertools;
use misfire_process::intercept::Stack;
use object::{CompressionFormat, Object, ObjectSection, ObjectSegment};

use crate::report::Site;

const MAX_FRAMES: usize = 100;
/// The DWARF numbers of the frame pointer and the stack pointer.
const POINTERS: [u16; 2] = match cfg!(target_arch = "aarch64") {
    true => [29, 31],
    false => [6, 7],
};
const LINK_REGISTER: u16 = 30;

type Registers = BTreeMap<u16, u64>;

/// The innermost line in the current folder. Failing that, the innermost outside the standard library.
pub fn source_line(stack: &Stack) -> Option<Site> {
    let mut files = BTreeMap::new();
    let frames = unwind(stack, &mut files);
    let by_file = frames.iter().chunk_by(|(file, _)| file);
    let lines = by_file.into_iter().flat_map(|(file, frames)| {
        lines(&files[file], frames.map(|(_, address)| *address)).unwrap_or_default()
    });
    let lines = Vec::from_iter(lines.filter(|(file, _)| is_users(file)));
    let here = std::env::current_dir().ok()?;
    let is_here = |(file, _): &&(PathBuf, u32)| {
        let is_dependency = |name| [".cargo", "vendor", "pkg"].iter().any(|it| name == *it);
        (file.strip_prefix(&here)).is_ok_and(|file| !file.iter().any(is_dependency))
    };
    let (file, line) = lines.iter().find(is_here).or(lines.first())?;
    Some(Site {
        file: (file.strip_prefix(&here).unwrap_or(file).display()).to_string(),
        lines: [*line; 2],
    })
}

/// The sources of a standard library are missing, or in a known place.
fn is_users(file: &Path) -> bool {
    let is_go_root = |folder: &Path| folder.join("runtime/proc.go").exists();
    file.is_file()
        && !["/usr/include", "/usr/lib"]
            .iter()
            .any(|it| file.starts_with(it))
        && !file.iter().any(|name| name == "rustlib")
        && !file.ancestors().any(is_go_root)
}

/// Each frame's file, and the address of its call within that file.
fn unwind(stack: &Stack, files: &mut BTreeMap<PathBuf, Vec<u8>>) -> Vec<(PathBuf, u64)> {
    let mut registers = Registers::from_iter((0..).zip(stack.registers.iter().copied()));
    let (mut next, mut frames) = (Some(stack.instruction), Vec::new());
    // A return address may already belong to the next line or function.
    while let Some((path, offset)) =
        next.and_then(|next| mapping(&stack.maps, next.checked_sub(1)?))
        && frames.len() < MAX_FRAMES
    {
        let bytes = files.entry(path.clone());
        let bytes = bytes.or_insert_with(|| std::fs::read(&path).unwrap_or_default());
        let Ok(file) = object::File::parse(&bytes[..]) else {
            break;
        };
        let address = file.segments().find_map(|segment| {
            let (start, size) = segment.file_range();
            (start..start + size)
                .contains(&offset)
                .then(|| segment.address() + offset - start)
        });
        let Some(address) = address else { break };
        frames.push((path, address));
        next = by_table(&file, address, stack, &mut registers)
            .or_else(|| (frames.len() == 1).then(|| as_leaf(stack, &mut registers))?)
            .or_else(|| by_frame_pointer(stack, &mut registers));
    }
    frames
}

/// The file that is mapped at an address, and the offset in it.
fn mapping(maps: &str, address: u64) -> Option<(PathBuf, u64)> {
    maps.lines().find_map(|line| {
        let (range, _, offset, _, _, path) = line.splitn(6, ' ').collect_tuple()?;
        let number = |digits| u64::from_str_radix(digits, 16).ok();
        let (start, end) = range.split_once('-')?;
        let (start, path) = (number(start)?, Path::new(path.trim_start()));
        let is_there = (start..number(end)?).contains(&address) && path.is_file();
        is_there.then(|| Some((path.into(), number(offset)? + address - start)))?
    })
}

fn word(stack: &Stack, address: u64) -> Option<u64> {
    let at = usize::try_from(address.checked_sub(stack.start)?).ok()?;
    Some(u64::from_ne_bytes(*stack.memory.get(at..)?.first_chunk()?))
}

/// Restores the caller's registers by `.eh_frame`, and gives the return address.
fn by_table(
    file: &object::File<'_>,
    address: u64,
    stack: &Stack,
    registers: &mut Registers,
) -> Option<u64> {
    let section = file.section_by_name(".eh_frame")?;
    let table = gimli::EhFrame::new(section.data().ok()?, NativeEndian);
    let bases = gimli::BaseAddresses::default().set_eh_frame(section.address());
    let entry = table.fde_for_address(&bases, address, gimli::EhFrame::cie_from_offset);
    let (entry, mut context) = (entry.ok()?, gimli::UnwindContext::new());
    let row = entry.unwind_info_for_address(&table, &bases, &mut context, address);
    let row = row.ok()?;
    let &CfaRule::RegisterAndOffset { register, offset } = row.cfa() else {
        return None;
    };
    let frame = registers.get(&register.0)?.wrapping_add_signed(offset);
    let old = registers.clone();
    for (register, rule) in row.registers() {
        let value = match *rule {
            RegisterRule::Offset(offset) => word(stack, frame.wrapping_add_signed(offset)),
            RegisterRule::Register(other) => old.get(&other.0).copied(),
            RegisterRule::SameValue => continue,
            _ => None,
        };
        registers.insert(register.0, value.unwrap_or_default());
    }
    registers.insert(POINTERS[1], frame);
    Some((registers.remove(&entry.cie().return_address_register().0)).unwrap_or_default())
}

/// glibc's `clone3` ends its table before the system call. Like Go's system calls, it has no frame.
fn as_leaf(stack: &Stack, registers: &mut Registers) -> Option<u64> {
    if cfg!(target_arch = "aarch64") {
        return registers.remove(&LINK_REGISTER);
    }
    let caller = word(stack, stack.start).filter(|&it| mapping(&stack.maps, it).is_some())?;
    registers.insert(POINTERS[1], stack.start + 8);
    Some(caller)
}

/// Go has no `.eh_frame`, but keeps frame pointers.
fn by_frame_pointer(stack: &Stack, registers: &mut Registers) -> Option<u64> {
    let frame = *registers.get(&POINTERS[0])?;
    let (outer, caller) = (word(stack, frame)?, word(stack, frame + 8)?);
    registers.extend(POINTERS.into_iter().zip([outer, frame + 16]));
    Some(caller)
}

/// The lines of some addresses in one file, with those of inlined functions, the innermost first.
fn lines(bytes: &[u8], addresses: impl Iterator<Item = u64>) -> Option<Vec<(PathBuf, u32)>> {
    let file = object::File::parse(bytes).ok()?;
    let section = |id: gimli::SectionId| {
        let data = file.section_by_name(id.name())?.compressed_data().ok()?;
        match data.format {
            CompressionFormat::None => Some(Cow::Borrowed(data.data)),
            CompressionFormat::Zlib => {
                let size = usize::try_from(data.uncompressed_size).ok()?;
                let bytes =
                    miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(data.data, size);
                bytes.ok().map(Cow::Owned)
            }
            _ => None,
        }
    };
    let sections = gimli::DwarfSections::load(|id| Ok::<_, ()>(section(id).unwrap_or_default()));
    let sections = sections.ok()?;
    let dwarf = sections.borrow(|section| EndianSlice::new(section, NativeEndian));
    let (context, mut lines) = (Context::from_dwarf(dwarf).ok()?, Vec::new());
    for address in addresses {
        let mut frames = context.find_frames(address).skip_all_loads().ok()?;
        while let Ok(Some(frame)) = frames.next() {
            lines.extend(
                frame
                    .location
                    .and_then(|it| Some((it.file?.into(), it.line?))),
            );
        }
    }
    Some(lines)
}
