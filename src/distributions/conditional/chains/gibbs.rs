//! A Gibbs sampler over the free entries, with a chain in each lane.
//!
//! With P = R⁻¹, and the s, w and A of a [`Row`], sweep number n is
//!
//! ```text
//! for each row k:
//!     s = 1/Pₖₖ        w = −s Pₖ        A = P − w wᵀ/s
//!     move each free entry of the row
//!     move them together, along joint direction number n + k, if there are any
//!     P = A + w wᵀ/s, with wₖ = −1
//! ```
//!
//! Each sweep starts from a fresh inverse, so that rounding errors do not pile up.
//!
//! Near the start every move would take a fixed share of s, and a long row would end within rounding
//! of singular. So sweep n adds ⌊d/2ⁿ⌋ to η, which is 0 from the eighth on.

use std::iter::zip;

use super::Target;
use super::row::{PerChain, Row, in_triangle};
use crate::batch::{Context, Workspace};
use crate::error::Result;
use crate::linalg::side_by_side::{self, LANES, room_size, triangles_size};
use crate::math::{Pack, Simd, Wide, vectorized};
use crate::random::ChainUniforms;

/// As many chains as a pack has lanes.
pub struct Team<'a> {
    target: &'a Target,
    uniforms: ChainUniforms,
    sweeps: usize,
    /// How many sweeps of a chain have been undone.
    pub undone: usize,
    /// The lower triangles of R, now and before the sweep.
    matrices: Workspace<f64>,
    previous: Workspace<f64>,
    /// The factorisation of R.
    factors: Workspace<f64>,
    pub ln_dets: PerChain,
    /// A square for each chain, of which only the lower triangle is kept up.
    squares: Workspace<f64>,
    /// w, and w/√s both of the last row and of this one.
    vectors: Workspace<f64>,
}

impl<'a> Team<'a> {
    pub fn new(target: &'a Target, uniforms: ChainUniforms) -> Result<Self> {
        let dim = target.dim();
        let mut team = Self {
            target,
            uniforms,
            sweeps: 0,
            undone: 0,
            matrices: Workspace::new(triangles_size(dim))?,
            previous: Workspace::new(triangles_size(dim))?,
            factors: Workspace::new(2 * room_size(dim))?,
            ln_dets: [0.0; LANES],
            squares: Workspace::new(dim * dim * LANES)?,
            vectors: Workspace::new(3 * dim * LANES)?,
        };
        side_by_side::gather_triangles(dim, &target.start.data, &[0], &mut team.matrices);
        team.factor();
        Ok(team)
    }

    /// Rᵢⱼ of the chain in one `lane`.
    pub fn entry(&self, lane: usize, i: usize, j: usize) -> f64 {
        self.matrices[in_triangle(i, j) * LANES + lane]
    }

    /// Ends the chains. Pack i · d + j of the result is entry (i, j) of their Cholesky factors, for j ≤ i.
    pub fn into_factors(mut self) -> Workspace<f64> {
        let dim = self.target.dim();
        side_by_side::cholesky(dim, &self.matrices, &mut self.factors, &mut self.squares);
        self.squares
    }

    pub fn advance(&mut self, cx: &Context, sweeps: usize) -> Result<()> {
        for _ in 0..sweeps {
            cx.check()?;
            self.sweep();
        }
        Ok(())
    }

    fn sweep(&mut self) {
        let dim = self.target.dim();
        side_by_side::invert(dim, &self.ln_dets, &mut self.factors, &mut self.squares);
        self.previous.copy_from_slice(&self.matrices);
        vectorized!(|simd| self.redraw_rows(simd));
        self.sweeps += 1;
        self.factor();
        // A chain that came within rounding of a singular matrix stays where it was.
        while let Some(lane) = self.ln_dets.iter().position(|&it| it == f64::NEG_INFINITY) {
            let entries = zip(&mut self.matrices[lane..], &self.previous[lane..]).step_by(LANES);
            entries.for_each(|(entry, previous)| *entry = *previous);
            self.undone += 1;
            self.factor();
        }
    }

    fn factor(&mut self) {
        let (dim, matrices) = (self.target.dim(), &self.matrices);
        side_by_side::ln_determinants(dim, 0.0, matrices, &mut self.factors, &mut self.ln_dets);
    }

    #[inline(always)]
    fn redraw_rows<S: Simd>(&mut self, simd: S) {
        let Target { concentration, free, directions, .. } = self.target;
        let (dim, uniforms) = (self.target.dim(), &mut self.uniforms);
        let eta = concentration + (dim >> self.sweeps.min(8)) as f64;
        let (matrices, a) = (self.matrices.as_chunks_mut().0, self.squares.as_chunks_mut().0);
        let (w, rest) = self.vectors.as_chunks_mut().0.split_at_mut(dim);
        let (joining, room) = rest.split_at_mut(dim);
        joining.fill([0.0; LANES]);
        for (k, free) in free.iter().enumerate().filter(|(_, it)| !it.is_empty()) {
            let s = exchange(simd, k, joining, room, a, w);
            let mut row = Row { k, s, w, a, matrices, eta, uniforms };
            for entry in free {
                row.move_entry(entry);
            }
            if let Some(turn) = (self.sweeps + k).checked_rem(directions.len()) {
                row.move_along(&directions[turn], free, room);
            }
            let scale = 1.0 / row.s.sqrt();
            w[k] = [-1.0; LANES];
            for (out, w) in zip(&mut *joining, &*w) {
                (Pack::load(simd, w) * scale).store(out);
            }
        }
    }
}

/// Puts the last row's variable back into A, which gives P = A + `joining` `joining`ᵀ, and in the
/// same pass takes variable k out. Writes the w of row k, and returns its s.
#[inline(always)]
fn exchange<S: Simd>(
    simd: S,
    k: usize,
    joining: &[PerChain],
    leaving: &mut [PerChain],
    a: &mut [PerChain],
    w: &mut [PerChain],
) -> Wide<S> {
    let (dim, joining_k) = (w.len(), Pack::load(simd, &joining[k]));
    let s = 1.0 / joining_k.mul_add(joining_k, Pack::load(simd, &a[k * dim + k]));
    let root = s.sqrt();
    for i in 0..dim {
        let a_ik = Pack::load(simd, &a[i.max(k) * dim + i.min(k)]);
        let p = Pack::load(simd, &joining[i]).mul_add(joining_k, a_ik);
        (p * -s).store(&mut w[i]);
        (p * root).store(&mut leaving[i]);
    }
    for i in 0..dim {
        let (plus, minus) = (Pack::load(simd, &joining[i]), -Pack::load(simd, &leaving[i]));
        for (entry, (u, v)) in zip(&mut a[i * dim..][..=i], zip(joining, &*leaving)) {
            let p = Pack::load(simd, u).mul_add(plus, Pack::load(simd, entry));
            Pack::load(simd, v).mul_add(minus, p).store(entry);
        }
    }
    s
}
