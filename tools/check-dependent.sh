#!/usr/bin/env bash
# A separate crate depends on this one by path, builds neither PyO3 nor wgpu, compiles no kernel,
# and runs.
#
# It is a plain debug build, whose unoptimised kernels have the largest stack frames, and it draws
# on threads with the default 2 MiB of stack.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target}

crate=$(mktemp -d)
trap 'rm -rf "$crate"' EXIT
cd "$crate"
mkdir src
cp "$root/Cargo.lock" .

cat >Cargo.toml <<TOML
[package]
name = "dependent"
edition = "2024"

[dependencies]
elliptope = { path = "$root" }
TOML

cat >src/main.rs <<'RUST'
fn draw_and_score() -> elliptope::Result<()> {
    for dim in [3, 40] {
        let lkj = elliptope::LKJCholesky::new(dim, 0.5_f64)?;
        let (mut factors, mut log_probs) = (vec![0.0; 500 * dim * dim], vec![0.0; 500]);
        lkj.sample_into(7, 0, &mut factors)?;
        lkj.log_prob_into(&factors, &mut log_probs)?;
        assert!(log_probs.iter().all(|x| x.is_finite()));

        let mut x = vec![0.0; 500 * lkj.bijector().size()];
        lkj.bijector().inverse_into(&factors, &mut x)?;
        lkj.sample_quadratic_form_into(&vec![1.0; dim], 7, 0, &mut log_probs)?;
        lkj.sample_data_into(None, 7, 0, &mut factors, &mut vec![0.0; 500 * dim])?;
        assert!(lkj.support().contains(&factors[..dim * dim]));
    }
    Ok(())
}

fn main() -> elliptope::Result<()> {
    std::thread::spawn(draw_and_score).join().unwrap()
}
RUST

if cargo tree --edges normal,build --prefix none | grep -E '^(pyo3|numpy|wgpu)'; then
    echo "a dependent crate must not build these" >&2
    exit 1
fi
for simd in widest avx2 portable; do
    ELLIPTOPE_SIMD=$simd cargo run --quiet
done
cargo rustc --quiet -- --emit llvm-ir="$crate/dependent.ll"
# A kernel is a function that is compiled with vector instructions of its own.
grep -q 'elliptope' dependent.ll
if grep -m1 -E '"target-features"="[^"]*(avx2|avx512)|^define .*fearless_simd.*vectorize' dependent.ll; then
    echo "a dependent crate must compile no kernel" >&2
    exit 1
fi
echo "a dependent crate builds without PyO3, wgpu or kernels, and runs"
