//! Spends its time in a method, by way of the standard library.

mod physics {
    pub struct Solver(pub Vec<u64>);

    impl Solver {
        #[inline(never)]
        pub fn relax(&mut self) {
            self.0.sort_unstable_by_key(|value| value.wrapping_mul(0x9e37_79b9_7f4a_7c15)); // shuffling
            self.0.sort_unstable();
        }
    }
}

fn main() {
    let mut solver = physics::Solver((0..20_000).collect());
    for _ in 0..300 {
        std::hint::black_box(&mut solver).relax();
        marks::progress!("unit");
    }
}
