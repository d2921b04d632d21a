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

fn redirect(name: &'static CStr, wrapper: u64) -> Option<()> {
    const GLIBC: [&[u8]; 3] = [b"/libc.so.6", b"/libpthread.so.0", b"/librt.so.1"];
    let real = Next::new(name).get() as u64;
    let library =
        objects::find(real).filter(|library| GLIBC.iter().any(|file| library.name().to_bytes().ends_with(file)))?;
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

/// The dynamic symbols that an object defines.
pub fn symbols(object: &Object) -> Option<impl Iterator<Item = Symbol>> {
    const STRTAB: u64 = 5;
    const SYMTAB: u64 = 6;
    const VERSYM: u64 = 0x6fff_fff0;
    const GNU_HASH: u64 = 0x6fff_fef5;
    let dynamic = object.segments().iter().find(|segment| segment.p_type == libc::PT_DYNAMIC)?;
    let entries = (object.bias + dynamic.p_vaddr) as *const [u64; 2];
    // SAFETY: these are the tables that the dynamic loader itself uses. It has turned their places into addresses, unless
    // they cannot be written.
    unsafe {
        let entries = std::slice::from_raw_parts(entries, dynamic.p_memsz as usize / 16);
        let table = |tag| {
            let place = entries.iter().find(|entry| entry[0] == tag)?[1];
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
