//! Every method of the crate that fills a slice or makes a pass over its parameters, on one thread,
//! from one value to ten million, and beside a plain loop where one is short to write.
//!
//! An argument keeps only the cells whose names contain it.

#![expect(clippy::duplicate_mod)]

#[path = "../plain/mod.rs"]
mod plain;
mod timing;

#[path = "."]
mod single {
    use crate::plain::single as plain;
    type T = f32;
    const TYPE: &str = "f32";
    pub mod cells;
}

#[path = "."]
mod double {
    use crate::plain::double as plain;
    type T = f64;
    const TYPE: &str = "f64";
    pub mod cells;
}

const SIZES: [usize; 4] = [1, 1_001, 300_001, 10_000_001];

fn main() {
    rayon::ThreadPoolBuilder::new().num_threads(1).use_current_thread().build_global().unwrap();
    println!("| cell | ours, µs | plain loop, µs | ratio |\n|---|--:|--:|--:|");
    for numbers in SIZES {
        for dim in [3, 19, 101] {
            single::cells::lkj(dim, numbers.div_ceil(dim * dim));
            double::cells::lkj(dim, numbers.div_ceil(dim * dim));
        }
        single::cells::half_cauchy(numbers);
        double::cells::half_cauchy(numbers);
        for categories in [5, 101, 10_007] {
            single::cells::categorical(categories, numbers);
            double::cells::categorical(categories, numbers);
        }
    }
}
