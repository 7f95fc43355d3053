//! Normal variates of variance ½, by the method of Box and Muller (1958).
//!
//! ```text
//! (z₀, z₁) = ±√(−ln u) · (cos θ, sin θ),  perhaps swapped,    θ ~ Uniform(−45°, 45°)
//! ```
//!
//! Short polynomials are accurate in that one quadrant. The lowest bit of the angle's word gives
//! the sign and the next one the swap, which reach the other three.

use std::f64::consts::{FRAC_PI_2, LN_2};

use crate::math::{Float, Pack, Simd, vectorized};

/// The pairs of packs that go through one stage before the next begins.
const STAGED: usize = 32;

/// Turns each two packs of random words, radii then angles, into two packs of independent
/// normals, none of them 0.
pub fn box_muller<T: Float>(words: &mut [T]) {
    // In one loop, each turn would be too long for the processor to overlap it with the next.
    vectorized!(|simd| for words in words.chunks_mut(STAGED * 2 * T::LANES) {
        let (pair, top_bit) = (2 * T::LANES, 8 * size_of::<T>() as u32 - 1);
        for words in words.chunks_exact_mut(pair) {
            let (e, m) = Pack::<T, _>::uniform(Pack::load(simd, words).bits()).split_exponent();
            // −ln m = 2 atanh s.
            let s = (1.0 - m) / (1.0 + m);
            s.mul_add(series(s * s, T::COEFFICIENTS.ln, 2.0), e * -LN_2).store(words);
        }
        for words in words.chunks_exact_mut(pair) {
            let (radius, bits) =
                (Pack::load(simd, words).sqrt(), Pack::load(simd, &words[T::LANES..]).bits());
            let radius = Pack::<T, _>::from_bits(radius.bits() | bits << top_bit);
            let q = Pack::<T, _>::centered_uniform(bits);
            let sin = radius * q * series(q * q, T::COEFFICIENTS.sin, FRAC_PI_2);
            let cos = radius * series(q * q, T::COEFFICIENTS.cos, 1.0);
            let swap = Pack::<T, _>::from_bits(bits << (top_bit - 1)).is_negative();
            swap.select(sin, cos).store(words);
            swap.select(cos, sin).store(&mut words[T::LANES..]);
        }
    });
}

/// first + x · P(x).
#[inline(always)]
fn series<T: Float, S: Simd>(x: Pack<T, S>, coefficients: &[f64], first: f64) -> Pack<T, S> {
    x.mul_add(x.polynomial(coefficients), first)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::math::lanewise;

    fn extreme_words_give_ordinary_variates<T: Float>() {
        for (radius, angle) in [(0, 0), (0, u8::MAX), (u8::MAX, 0), (u8::MAX, u8::MAX)] {
            let word = |byte| bytemuck::pod_read_unaligned::<T>(&[byte; 8][..size_of::<T>()]);
            let mut normals = [vec![word(radius); T::LANES], vec![word(angle); T::LANES]].concat();
            let mut u = [word(radius)];
            box_muller(&mut normals);
            lanewise!(u, |u| Pack::uniform(u.bits()));
            assert!(
                normals.iter().all(|&z| (T::TINY..40.0).contains(&(z * z).wide())),
                "{normals:?}"
            );
            assert!(u[0] > T::ZERO && u[0] < T::ONE, "{u:?}");
        }
    }

    #[test]
    fn words_of_all_zeros_or_all_ones_are_harmless() {
        extreme_words_give_ordinary_variates::<f32>();
        extreme_words_give_ordinary_variates::<f64>();
    }
}
