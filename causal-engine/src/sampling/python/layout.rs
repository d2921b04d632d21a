//! Where each version of CPython keeps what a sample needs. Its headers give these offsets, which no patch release moves.

/// Where objects with a length keep it.
pub(super) const LENGTH: usize = 16;
pub(super) const TYPE: usize = 8;
/// The contents of a `bytes`.
pub(super) const BYTES: u64 = 32;
/// The flags of a `str`.
pub(super) const TEXT_STATE: usize = 32;

/// How a thread's frames are tied to the calls of the interpreter on its native stack.
#[derive(Clone, Copy, Debug)]
pub(super) enum Calls {
    /// Each frame has a call. The thread's state points to a record in the innermost, which points to the next.
    OneEach { record: u64, previous: u64 },
    /// The same records, each for the frames up to one that has this byte set.
    Flagged { record: u64, previous: u64, is_entry: usize },
    /// Each call begins with a frame of its own on the native stack, whose byte `owner` is at least 3.
    Shimmed { owner: usize },
}

/// Which instruction a frame is at.
#[derive(Clone, Copy, Debug)]
pub(super) enum Instruction {
    /// An index is here.
    Index(usize),
    /// A pointer is at `at`, into the instructions that begin at `start` in the code object.
    Pointer { at: usize, start: u64 },
}

/// The offsets of one version.
#[derive(Debug)]
pub struct Layout {
    /// From a thread's state to its innermost frame, pointer by pointer.
    pub(super) innermost: &'static [u64],
    pub(super) calls: Calls,
    pub(super) previous: usize,
    pub(super) code: usize,
    pub(super) instruction: Instruction,
    pub(super) first_line: usize,
    pub(super) file: usize,
    /// The qualified name, where there is one.
    pub(super) name: usize,
    pub(super) lines: usize,
    /// Where the characters of a `str` begin: of one in ASCII, and of any other.
    pub(super) text: (u64, u64),
}

const V3_10: Layout = Layout {
    innermost: &[24],
    calls: Calls::OneEach { record: 48, previous: 8 },
    previous: 24,
    code: 32,
    instruction: Instruction::Index(96),
    first_line: 40,
    file: 104,
    name: 112,
    lines: 120,
    text: (48, 72),
};

const V3_11: Layout = Layout {
    innermost: &[56, 8],
    calls: Calls::Flagged { record: 56, previous: 16, is_entry: 68 },
    previous: 48,
    instruction: Instruction::Pointer { at: 56, start: 184 },
    first_line: 72,
    file: 112,
    name: 128,
    lines: 136,
    ..V3_10
};

const V3_12: Layout = Layout {
    innermost: &[56, 0],
    calls: Calls::Shimmed { owner: 70 },
    previous: 8,
    code: 0,
    instruction: Instruction::Pointer { at: 56, start: 192 },
    first_line: 68,
    text: (40, 56),
    ..V3_11
};

const V3_13: Layout = Layout { innermost: &[72], instruction: Instruction::Pointer { at: 56, start: 200 }, ..V3_12 };

const V3_14: Layout =
    Layout { calls: Calls::Shimmed { owner: 74 }, instruction: Instruction::Pointer { at: 56, start: 208 }, ..V3_13 };

/// The layout of the interpreter whose `sys.version` this is. Those with no GIL have larger objects.
pub fn layout_of(version: &str) -> Option<&'static Layout> {
    let known = [("3.10.", &V3_10), ("3.11.", &V3_11), ("3.12.", &V3_12), ("3.13.", &V3_13), ("3.14.", &V3_14)];
    let (_, layout) = known.into_iter().find(|(start, _)| version.starts_with(start))?;
    (!version.contains("free-threading")).then_some(layout)
}
