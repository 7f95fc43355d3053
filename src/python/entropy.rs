//! Seeds for `rng=None`.
//!
//! A system call for each would cost more than a small draw. So a process takes entropy once, and
//! again after a fork, and a count and the time keep its calls, and restored snapshots, apart.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use pyo3::prelude::*;

use crate::random::Seed;

static ENTROPY: [AtomicU64; 2] = [const { AtomicU64::new(0) }; 2];
static CALLS: AtomicU64 = AtomicU64::new(0);

#[pyfunction]
fn renew(py: Python) -> PyResult<()> {
    let bytes: [u8; 16] = py.import("os")?.call_method1("urandom", (16,))?.extract()?;
    let words: [u64; 2] = bytemuck::cast(bytes);
    ENTROPY.iter().zip(words).for_each(|(kept, word)| kept.store(word, Relaxed));
    Ok(())
}

pub fn init(py: Python) -> PyResult<()> {
    if cfg!(unix) {
        let hooks = pyo3::types::PyDict::new(py);
        hooks.set_item("after_in_child", wrap_pyfunction!(renew, py)?)?;
        py.import("os")?.call_method("register_at_fork", (), Some(&hooks))?;
    }
    renew(py)
}

pub fn fresh_seed() -> Seed {
    let time = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as u64;
    let words =
        [ENTROPY[0].load(Relaxed), ENTROPY[1].load(Relaxed), CALLS.fetch_add(1, Relaxed), time];
    bytemuck::cast::<_, [u8; 32]>(words).into()
}
