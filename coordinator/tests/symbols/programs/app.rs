//! The probes of `app.c`, with one call made from inside the standard library.

use std::hint::black_box;

unsafe extern "C" {
    fn probe(name: *const u8);
}

#[inline(always)]
fn inner() {
    unsafe { probe(c"inner".as_ptr().cast()) }; // @inner
    black_box(());
}

#[inline(never)]
fn outer() {
    inner(); // @outer
    black_box(());
}

fn main() {
    outer();
    let mut numbers: Vec<_> = (0..black_box(100u32)).map(|number| number.wrapping_mul(0x9e37_79b9)).collect();
    numbers.sort(); // @sort
    black_box(numbers);
}
