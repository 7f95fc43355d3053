//! The random numbers of one chain, and a sampler for one number at a time.

use std::f64::consts::SQRT_2;

use crate::error::Result;
use crate::linalg::{Dense, scale};
use crate::math::Float;
use crate::random::gamma::GammaRoots;
use crate::random::{Address, Draws, Owner, Purpose, Reader, Seed};

/// What moves a chain, and what simulates the data that its draws are compared with.
pub const CHAIN: Owner = Owner(32);
pub const REPLICATES: Owner = Owner(33);

/// A slice may grow to so many widths.
const MOST_WIDTHS: f64 = 64.0;
/// After so many cuts a slice is one point, or its density is NaN.
const MOST_CUTS: usize = 200;

/// One chain's place in each stream of an owner.
pub struct Variates {
    uniforms: Reader<f64>,
    normals: Reader<f64>,
    gammas: GammaRoots<f64>,
}

impl Variates {
    pub fn new(seed: Seed, owner: Owner, chain: usize) -> Result<Self> {
        let mut first: Address = Draws::new(seed, 0, &[])?.address(owner, 1, 0);
        first.position = (chain as u128) << 64;
        let (uniforms, normals) =
            (first.uniforms(Purpose::Scale), first.normals(Purpose::Direction));
        Ok(Self { uniforms, normals, gammas: GammaRoots::new(first) })
    }

    pub fn uniform(&mut self) -> f64 {
        self.uniforms.take(1)[0]
    }

    /// So many standard normals.
    pub fn normals(&mut self, count: usize) -> &mut [f64] {
        let normals = &mut self.normals.take_mut(count)[..count];
        scale(normals, SQRT_2);
        normals
    }

    /// Replaces each number of degrees of freedom by the root of a χ² variate that has them.
    pub fn chis(&mut self, freedoms: &mut [f64]) {
        const BLOCK: usize = 32 * f64::LANES;
        let mut roots = [0.0; BLOCK];
        for block in freedoms.chunks_mut(BLOCK) {
            scale(block, 0.5);
            self.gammas.set_shapes(block.len(), |shapes| shapes.copy_from_slice(block));
            self.gammas.draw(block.len(), &mut roots);
            block.iter_mut().zip(&roots).for_each(|(out, root)| *out = SQRT_2 * root);
        }
    }

    /// Bartlett's lower-triangular matrix: normals below a diagonal of χ variates with these
    /// `freedoms`. It has a column for each of those.
    pub fn bartlett(&mut self, dim: usize, mut freedoms: Vec<f64>) -> Result<Dense> {
        let mut matrix = Dense::zeros([dim, freedoms.len()])?;
        self.chis(&mut freedoms);
        freedoms.iter().enumerate().for_each(|(k, &chi)| matrix[k][k] = chi);
        for i in 0..dim {
            let below = i.min(freedoms.len());
            matrix[i][..below].copy_from_slice(self.normals(below));
        }
        Ok(matrix)
    }

    /// A move from 0 that leaves `log_density` invariant, by Neal's (2003) slice sampler. Its
    /// `width` affects only the speed, and must not depend on the number that is moved.
    pub fn slice(&mut self, width: f64, mut log_density: impl FnMut(f64) -> f64) -> f64 {
        let level = log_density(0.0) + libm::log(self.uniform());
        let mut low = -width * self.uniform();
        let mut high = low + width;
        let leftwards = (MOST_WIDTHS * self.uniform()).floor();
        for (end, step, most) in
            [(&mut low, -width, leftwards), (&mut high, width, MOST_WIDTHS - 1.0 - leftwards)]
        {
            for _ in 0..most as usize {
                if !(log_density(*end) > level) {
                    break;
                }
                *end += step;
            }
        }
        for _ in 0..MOST_CUTS {
            let x = low + (high - low) * self.uniform();
            if log_density(x) > level {
                return x;
            }
            *(if x < 0.0 { &mut low } else { &mut high }) = x;
        }
        0.0
    }
}
