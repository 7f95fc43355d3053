//! The sizes of scaled Student-t variates with ν degrees of freedom.
//!
//! ```text
//! x = s · |z| √ν / √g                      z ~ Normal(0, ½),  g ~ Gamma(ν/2)
//! x = s · |z| √ν / √g · exp(−ln(u)/ν)      for ν < 2,  with g ~ Gamma(ν/2 + 1),  u ~ Uniform(0, 1)
//! ```
//!
//! The second form is the gamma sampler's own way to a small shape. It is repeated here because
//! the root alone may underflow where a small s keeps x in range. Everything is in `f64`, so that
//! both tails keep their resolution in `f32`.

use super::gamma::GammaRoots;
use super::{Address, Purpose, Reader};
use crate::math::{Float, lanewise, vectorized};

/// Draws consecutive sizes, a block at a time.
pub struct StudentSizes {
    normals: Reader<f64>,
    roots: GammaRoots<f64>,
    boosts: Reader<f64>,
    /// For each variate of a block.
    df: Vec<f64>,
    scales: Vec<f64>,
    sizes: Vec<f64>,
}

impl StudentSizes {
    /// The normals have this `purpose`.
    pub fn new(first: Address, purpose: Purpose) -> Self {
        Self {
            normals: first.normals(purpose),
            roots: GammaRoots::new(first),
            boosts: first.uniforms(Purpose::GammaBoost),
            df: Vec::new(),
            scales: Vec::new(),
            sizes: Vec::new(),
        }
    }

    /// Writes a size for each ν and scale, clamped to the normal numbers of `T`.
    pub fn fill<T: Float>(&mut self, df: &[T], scales: &[T], out: &mut [T]) {
        for (wide, given) in [(&mut self.df, df), (&mut self.scales, scales)] {
            wide.clear();
            wide.extend(given.iter().map(|x| x.wide()));
        }
        let sizes = self.draw();
        vectorized!(|_simd| for (out, &size) in out.iter_mut().zip(sizes) {
            *out = T::of(size).within(T::TINY, T::HUGE);
        });
    }

    fn draw(&mut self) -> &[f64] {
        let (df, scales, count) = (&self.df[..], &self.scales[..], self.df.len());
        self.sizes.resize(count.next_multiple_of(f64::LANES), 0.0);
        self.roots.set_shapes(count, |shapes| {
            lanewise!(shapes, |df| df.mul_add(0.5, df.lt(2.0).select(1.0, 0.0)));
        });
        self.roots.draw(count, &mut self.sizes);
        let (sizes, z) = (&mut self.sizes[..count], self.normals.take(count));
        lanewise!(sizes, |sizes, z, df| z.abs() * df.sqrt() / sizes);
        if df.iter().fold(false, |any, &df| any | (df < 2.0)) {
            boost_and_scale(self.boosts.take(count), df, scales, sizes);
        } else {
            self.boosts.skip(count);
            lanewise!(sizes, |sizes, scales| sizes * scales);
        }
        sizes
    }
}

/// Multiplies each size by its scale, and by exp(−ln(u)/ν) where ν < 2.
fn boost_and_scale(u: &[f64], df: &[f64], scales: &[f64], sizes: &mut [f64]) {
    lanewise!(sizes, |sizes, u, df, scales| {
        let exponent = df.lt(2.0).select_or_zero(-u.ln_normal() / df);
        let standard = sizes * exponent.exp();
        match standard.le(f64::MAX) {
            in_range if in_range.all() => standard * scales,
            in_range => {
                in_range.select(standard * scales, (sizes.ln() + scales.ln() + exponent).exp())
            }
        }
    });
}
