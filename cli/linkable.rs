//! Part of the build script: makes an ELF object fit to be linked into anybody's program, with no need of binutils.

/// A relocatable object for x86-64.
pub struct Object {
    pub bytes: Vec<u8>,
    /// The names that it defines for others.
    exports: Vec<Vec<u8>>,
}

impl Object {
    /// With its definitions made weak, so that it can be linked twice, and the program can replace any of them.
    pub fn weakened(mut bytes: Vec<u8>) -> Object {
        const SHT_SYMTAB: usize = 2;
        const GLOBAL: u8 = 1;
        const WEAK: u8 = 2;
        let original = bytes.clone();
        let number =
            |at: usize, size| original[at..][..size].iter().rfold(0, |sum, &byte| sum << 8 | usize::from(byte));
        // The offsets are those of the fields of `Elf64_Ehdr`, `Elf64_Shdr` and `Elf64_Sym`.
        let section = |index: usize| number(40, 8) + 64 * index;
        let table = (0..number(60, 2)).map(section).find(|at| number(at + 4, 4) == SHT_SYMTAB).expect("it has symbols");
        let (first, size) = (number(table + 24, 8), number(table + 32, 8));
        let names = number(section(number(table + 40, 4)) + 24, 8);
        let mut exports = Vec::new();
        for symbol in (first..first + size).step_by(24) {
            let (info, is_defined) = (&mut bytes[symbol + 4], number(symbol + 6, 2) != 0);
            if *info >> 4 == GLOBAL && is_defined {
                *info = WEAK << 4 | *info & 0xf;
                exports.push(
                    original[names + number(symbol, 4)..].iter().copied().take_while(|&byte| byte != 0).collect(),
                );
            }
        }
        Object { bytes, exports }
    }

    /// An archive in GNU's format: an index, and this object under `name`.
    pub fn archive(&self, name: &str) -> Vec<u8> {
        const MAGIC: &[u8] = b"!<arch>\n";
        let member = |name: &str, body: &[u8]| {
            let header = format!("{:16}{:<12}{:<6}{:<6}{:<8}{:<10}`\n", format!("{name}/"), 0, 0, 0, 644, body.len());
            [header.as_bytes(), body, &b"\n"[..body.len() % 2]].concat()
        };
        let index = |offset: usize| {
            let numbers = std::iter::once(self.exports.len()).chain(self.exports.iter().map(|_| offset));
            let names = self.exports.iter().flat_map(|name| name.iter().copied().chain([0]));
            member("", &numbers.flat_map(|number| (number as u32).to_be_bytes()).chain(names).collect::<Vec<_>>())
        };
        [MAGIC, &index(MAGIC.len() + index(0).len()), &member(name, &self.bytes)].concat()
    }
}
