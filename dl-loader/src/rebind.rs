//! Changes what symbols are found: gives the wrappers to libraries that are loaded with `RTLD_DEEPBIND`, and takes back
//! those of functions that this glibc lacks.

use causal_engine::os::objects::{self, Object};
use causal_engine::os::{self, Next};
use libc::{Elf64_Sym, c_char};
use std::ffi::CStr;

/// A library that prefers its own dependencies finds the C library before the loader. So the C library's table of
/// symbols is made to name the wrappers, wherever nothing else stands between the two.
pub fn rebind() -> Option<()> {
    let own = objects::find(rebind as *const () as u64)?;
    for symbol in symbols(&own)? {
        // SAFETY: the table is the loader's own, and its names are C strings.
        let (name, wrapper) = unsafe { (CStr::from_ptr(symbol.name), own.bias + (*symbol.entry).st_value) };
        // SAFETY: as above.
        let is_function = unsafe { (*symbol.entry).st_shndx != 0 && (*symbol.entry).st_info & 0xf == 2 };
        // What looks a function up by its caller must go on finding the real one.
        if is_function && !symbol.is_old && ![c"dlsym", c"dlopen"].contains(&name) {
            redirect(name, wrapper);
        }
    }
    Some(())
}

/// Whether a path, or a library's name, is that of a part of the C library.
pub fn is_glibcs(path: &CStr) -> bool {
    let name = path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
    [&b"libc.so"[..], b"libpthread.so", b"librt.so"].iter().any(|start| name.starts_with(start))
}

fn redirect(name: &'static CStr, wrapper: u64) -> Option<()> {
    let real = Next::new(name).get() as u64;
    let library = objects::find(real).filter(|library| is_glibcs(library.name()))?;
    // SAFETY: the entries are in the library's table.
    let is_real = |symbol: &Symbol| library.bias.wrapping_add(unsafe { (*symbol.entry).st_value }) == real;
    symbols(&library)?
        .filter(|symbol| is_real(symbol) && symbol.is_named(name))
        .try_for_each(|symbol| symbol.set_value(&library, wrapper.wrapping_sub(library.bias)))
}

/// Keeps a program that looks for the function `name` from finding a wrapper with nothing behind it.
pub fn withdraw(name: &CStr) -> Option<()> {
    let own = objects::find(withdraw as *const () as u64)?;
    // The dynamic loader passes over a symbol whose value is 0.
    symbols(&own)?.find(|symbol| symbol.is_named(name))?.set_value(&own, 0)
}

pub struct Symbol {
    pub entry: *mut Elf64_Sym,
    name: *const c_char,
    /// It is not the default version of its name.
    is_old: bool,
}

impl Symbol {
    pub fn is_named(&self, name: &CStr) -> bool {
        // SAFETY: a table's names are C strings.
        name == unsafe { CStr::from_ptr(self.name) }
    }

    fn set_value(&self, object: &Object, value: u64) -> Option<()> {
        // SAFETY: the entry is in the object's table. Its page gets its rights back, and only lookups read the word.
        unsafe {
            let (word, rights) = (&raw mut (*self.entry).st_value, object.rights_at(self.entry as u64)?);
            os::protect(word as u64..word as u64 + 8, rights | libc::PROT_WRITE).ok()?;
            word.write_volatile(value);
            os::protect(word as u64..word as u64 + 8, rights).ok()
        }
    }
}

/// The value of the first entry with this tag in an object's dynamic section.
pub fn dynamic_entry(object: &Object, tag: u64) -> Option<u64> {
    let dynamic = object.segments().iter().find(|segment| segment.p_type == libc::PT_DYNAMIC)?;
    // SAFETY: the dynamic loader has read that section, which is mapped with the object.
    let entries = unsafe {
        std::slice::from_raw_parts((object.bias + dynamic.p_vaddr) as *const [u64; 2], dynamic.p_memsz as usize / 16)
    };
    entries.iter().find(|entry| entry[0] == tag).map(|entry| entry[1])
}

/// The dynamic symbols that an object defines.
pub fn symbols(object: &Object) -> Option<impl Iterator<Item = Symbol>> {
    const STRTAB: u64 = 5;
    const SYMTAB: u64 = 6;
    const VERSYM: u64 = 0x6fff_fff0;
    const GNU_HASH: u64 = 0x6fff_fef5;
    // SAFETY: these are the tables that the dynamic loader itself uses. It has turned their places into addresses, unless
    // they cannot be written.
    unsafe {
        let table = |tag| {
            let place = dynamic_entry(object, tag)?;
            [place, place.wrapping_add(object.bias)].into_iter().find(|at| object.span.contains(at))
        };
        let (names, symbols, hash) =
            (table(STRTAB)? as *const c_char, table(SYMTAB)? as *mut Elf64_Sym, table(GNU_HASH)? as *const u32);
        // The hash table has a bucket count, the first hashed symbol, a filter's length, and later the buckets and the
        // chains. The chain that starts last ends at the last symbol.
        let [buckets, first, filter, _] = hash.cast::<[u32; 4]>().read().map(|word| word as usize);
        let buckets = std::slice::from_raw_parts(hash.add(4 + 2 * filter), buckets);
        let start = buckets.iter().map(|&index| index as usize).max().filter(|&index| index >= first)?;
        let last = (start..).find(|index| buckets.as_ptr_range().end.add(index - first).read() & 1 != 0)?;
        let versions = table(VERSYM)? as *const i16;
        Some((first..=last).map(move |index| Symbol {
            entry: symbols.add(index),
            name: names.add((*symbols.add(index)).st_name as usize),
            is_old: versions.add(index).read() < 0,
        }))
    }
}
