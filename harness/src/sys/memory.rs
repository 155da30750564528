//! This program's statics and the calling thread's thread-locals, as bytes.

use std::marker::PhantomData;
use std::ops::Range;

/// A copy of one range of that memory.
pub struct Image {
    start: usize,
    bytes: Vec<u8>,
    /// Thread-locals go with their thread, so an image must stay on it.
    _unsendable: PhantomData<*const u8>,
}

impl Image {
    /// Copies all of it. `None` where it cannot be found.
    pub fn of_statics() -> Option<Vec<Self>> {
        let copy = |addresses: Range<usize>| {
            let bytes = vec![0; addresses.len()];
            let mut image = Self {
                start: addresses.start,
                bytes,
                _unsendable: PhantomData,
            };
            image.refresh(&addresses);
            image
        };
        let ranges = Some(ranges()).filter(|ranges| !ranges.is_empty())?;
        Some(ranges.into_iter().map(copy).collect())
    }

    pub fn addresses(&self) -> Range<usize> {
        self.start..self.start + self.bytes.len()
    }

    /// The part of `addresses` that this image covers: where it starts in both, and its length.
    fn overlap(&self, addresses: &Range<usize>) -> Option<(*const libc::c_void, usize, usize)> {
        let start = addresses.start.max(self.start);
        let length = addresses.end.min(self.addresses().end).checked_sub(start)?;
        Some((
            std::ptr::with_exposed_provenance(start),
            start - self.start,
            length,
        ))
    }

    /// Copies these addresses again.
    pub fn refresh(&mut self, addresses: &Range<usize>) {
        if let Some((live, at, length)) = self.overlap(addresses) {
            // SAFETY: both ends are `length` long, and the source stays mapped as long as this
            // thread lives. The bytes are only ever compared, so a torn value does no harm.
            unsafe { libc::memcpy(self.bytes.as_mut_ptr().add(at).cast(), live, length) };
        }
    }

    /// Whether these addresses still hold what was copied.
    pub fn matches(&self, addresses: &Range<usize>) -> bool {
        self.overlap(addresses).is_none_or(|(live, at, length)| {
            // SAFETY: as in `refresh`.
            unsafe { libc::memcmp(self.bytes.as_ptr().add(at).cast(), live, length) == 0 }
        })
    }
}

#[cfg(target_os = "linux")]
pub(super) fn ranges() -> Vec<Range<usize>> {
    unsafe extern "C" fn first_object(
        object: *mut libc::dl_phdr_info,
        _: usize,
        found: *mut libc::c_void,
    ) -> libc::c_int {
        // SAFETY: the loader passes a valid description, and `found` is the vector below.
        let (object, found) = unsafe { (&*object, &mut *found.cast::<Vec<Range<usize>>>()) };
        // SAFETY: the description holds this many headers.
        let headers =
            unsafe { std::slice::from_raw_parts(object.dlpi_phdr, object.dlpi_phnum.into()) };
        for header in headers {
            let start = match header.p_type {
                libc::PT_LOAD if header.p_flags & libc::PF_W != 0 => {
                    object.dlpi_addr as usize + header.p_vaddr as usize
                }
                libc::PT_TLS if !object.dlpi_tls_data.is_null() => {
                    object.dlpi_tls_data.expose_provenance()
                }
                _ => continue,
            };
            // What the loader has made read-only since cannot change.
            let sealed = headers.iter().find(|other| {
                other.p_type == libc::PT_GNU_RELRO
                    && header.p_type == libc::PT_LOAD
                    && other.p_vaddr == header.p_vaddr
            });
            let sealed = sealed.map_or(0, |sealed| sealed.p_memsz.min(header.p_memsz));
            found.push(start + sealed as usize..start + header.p_memsz as usize);
        }
        1
    }
    let mut found: Vec<Range<usize>> = Vec::new();
    // SAFETY: the callback expects just this vector, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(first_object), (&raw mut found).cast()) };
    found
}

#[cfg(not(target_os = "linux"))]
pub(super) fn ranges() -> Vec<Range<usize>> {
    Vec::new()
}
