//! Stands in for the one function of `libm` that the engine uses, so that no program has to load that library for it.

/// The engine's numbers are lengths of time, whose squares are far from overflowing.
extern "C" fn hypotenuse(a: f64, b: f64) -> f64 {
    (a * a + b * b).sqrt()
}

std::arch::global_asm!(
    ".pushsection .text.rocprofsys_hypot,\"ax\",@progbits",
    ".globl hypot",
    ".hidden hypot",
    "hypot: jmp {}",
    ".popsection",
    sym hypotenuse,
);
