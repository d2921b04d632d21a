//! One mapped ELF file.

use super::mapping::Bytes;
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection, SectionFlags};
use rangemap::RangeSet;
use std::borrow::Cow;
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

pub type Reader = gimli::EndianReader<gimli::LittleEndian, Bytes>;
pub type Parsed<'a> = ElfFile64<'a, Endianness>;

/// Why a binary cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum OpenError {
    /// The file cannot be opened or mapped.
    #[error("cannot read {}: {source}", .path.display())]
    Io {
        /// The file.
        path: PathBuf,
        /// The system's reason.
        source: io::Error,
    },
    /// The file is damaged, or is something else.
    #[error("{} is not a whole 64-bit ELF file ({source}); rebuild it for x86-64", .path.display())]
    NotElf {
        /// The file.
        path: PathBuf,
        /// The parser's reason.
        source: object::Error,
    },
}

pub struct Elf {
    /// Canonical, where the file still has a name.
    pub path: PathBuf,
    pub bytes: Bytes,
    file: File,
    version: Option<Version>,
}

type Version = (u64, SystemTime);

fn version(file: &File) -> Option<Version> {
    let metadata = file.metadata().ok()?;
    Some((metadata.len(), metadata.modified().ok()?))
}

/// Opens a regular file, without waiting for a writer if it turns out to be a pipe.
pub fn open_regular(path: &Path) -> io::Result<(File, Metadata)> {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() { Ok((file, metadata)) } else { Err(io::Error::other("it is not a regular file")) }
}

/// A build ID as text.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Elf {
    pub fn open(path: &Path) -> Result<Self, OpenError> {
        let failed = |source| OpenError::Io { path: path.into(), source };
        let (file, _) = open_regular(path).map_err(failed)?;
        let version = version(&file);
        let bytes = Bytes::map(&file).map_err(failed)?;
        Parsed::parse(&*bytes).map_err(|source| OpenError::NotElf { path: path.into(), source })?;
        Ok(Self { path: path.canonicalize().unwrap_or_else(|_| path.into()), bytes, file, version })
    }

    /// Whether the file was written over since it was opened. Replacing it, as linkers do, leaves our copy intact.
    pub fn has_changed(&self) -> bool {
        version(&self.file) != self.version
    }

    pub fn parse(&self) -> Option<Parsed<'_>> {
        Parsed::parse(&*self.bytes).ok()
    }

    pub fn build_id(&self) -> Option<&[u8]> {
        self.parse()?.build_id().ok()?.filter(|id| !id.is_empty())
    }

    pub fn has_section(&self, name: &str) -> bool {
        self.parse().is_some_and(|elf| elf.section_by_name(name).is_some_and(|section| section.file_range().is_some()))
    }

    /// A section's contents, decompressed; empty if it is absent or damaged.
    pub fn section(&self, name: &str) -> Reader {
        self.read_section(name).unwrap_or_else(empty)
    }

    fn read_section(&self, name: &str) -> Option<Reader> {
        let elf = self.parse()?;
        let section = elf.section_by_name(name)?;
        match section.uncompressed_data().ok()? {
            Cow::Owned(bytes) => Some(Reader::new(bytes.into(), gimli::LittleEndian)),
            Cow::Borrowed([]) => None,
            Cow::Borrowed(bytes) => {
                let start = bytes.as_ptr() as usize - self.bytes.as_ptr() as usize;
                Some(Reader::new(self.bytes.clone(), gimli::LittleEndian).range(start..start + bytes.len()))
            }
        }
    }

    /// The bytes at these addresses.
    pub fn machine_code(&self, range: &std::ops::Range<u64>) -> Option<&[u8]> {
        self.parse()?.sections().find_map(|section| {
            let is_loaded = section.address() != 0;
            section.data_range(range.start, range.end - range.start).ok()?.filter(|_| is_loaded)
        })
    }

    /// The addresses of the executable sections.
    pub fn code(&self) -> RangeSet<u64> {
        let Some(elf) = self.parse() else { return RangeSet::new() };
        elf.sections()
            .filter(|section| matches!(section.flags(), SectionFlags::Elf { sh_flags, .. } if sh_flags.contains(object::elf::SHF_EXECINSTR)))
            .map(|section| section.address()..section.address().saturating_add(section.size()))
            .filter(|range| !range.is_empty())
            .collect()
    }
}

pub fn empty() -> Reader {
    Reader::new(Vec::new().into(), gimli::LittleEndian)
}
