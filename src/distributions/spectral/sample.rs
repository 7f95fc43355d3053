//! The method of Davies and Higham (2000), carried out on a root B of the matrix R = B Bᵀ.
//!
//! ```text
//! B ← Q √Λ          Q is uniform over the orthogonal matrices, and the eigenvalues have a mean of 1
//! B ← G B           rotations of pairs of rows give each a length of 1
//! B ← P B           the rows are shuffled
//! L ← B H₀ H₁ ⋯     reflections make it lower triangular
//! ```
//!
//! Every step is orthogonal and in `f64`. R is never formed, so an eigenvalue λ keeps a relative
//! accuracy of ε √(λₘₐₓ / λ) or better, and not only ε λₘₐₓ / λ.

use super::Spectral;
use super::reflections::Reflections;
use crate::batch::{BroadcastIndex, Context, Workspace, count, zeroed};
use crate::error::Result;
use crate::family::calls::draws_shape;
use crate::family::{FactorRows, RowBlock};
use crate::linalg::below_diagonal;
use crate::math::lanes::{dot, gather_lanes, scatter_lanes};
use crate::math::{Float, Pack, vectorized};
use crate::random::{Draws, Owner, Purpose, Reader};

const OWNER: Owner = Owner(20);
const LANES: usize = f64::LANES;
/// The rows that are reflected at once, in two panels.
const WIDTH: usize = 2 * LANES;

/// One thread's source of rows.
pub(super) struct SpectralRows<'a, T> {
    dim: usize,
    eigenvalues: &'a [T],
    /// Where each draw's eigenvalues start, and where those of `roots` do.
    spectra: BroadcastIndex,
    current: Option<usize>,
    normals: Reader<f64>,
    uniforms: Reader<f64>,
    /// √Λ, from the largest down: the order in which reflections best keep the small ones.
    roots: Vec<f64>,
    reflections: Reflections,
    /// Some rows of B or L, one in each lane.
    panels: Workspace<f64>,
    /// B is padded with zeros to so many rows and columns.
    stride: usize,
    root: Workspace<f64>,
    /// ‖x‖² − 1, for each row x of B.
    excesses: Vec<f64>,
    /// Where each row of B starts, in the shuffled order.
    starts: Vec<usize>,
    next_row: usize,
}

impl<'a, T: Float> SpectralRows<'a, T> {
    /// Starts at factor number `first` of a call.
    pub fn new(law: &'a Spectral<T>, draws: &Draws, first: usize) -> Result<Self> {
        let (dim, address) = (law.event[0], draws.address(OWNER, count(&law.batch.shape), first));
        let stride = dim.next_multiple_of(LANES);
        Ok(Self {
            dim,
            eigenvalues: law.eigenvalues.data(),
            spectra: law.eigenvalues.layout.outer(1).index(&draws_shape(law, draws), first),
            current: None,
            normals: address.part(below_diagonal(dim + 1), 0).normals(Purpose::Direction),
            uniforms: address.part(dim, 0).uniforms(Purpose::Categorical),
            roots: zeroed(dim)?,
            reflections: Reflections::new(dim)?,
            panels: Workspace::new(dim * WIDTH)?,
            stride,
            root: Workspace::new(stride * stride)?,
            excesses: zeroed(stride)?,
            starts: zeroed(dim)?,
            next_row: 0,
        })
    }

    fn take_roots(&mut self) {
        let start = self.spectra.step();
        if self.current.replace(start) == Some(start) {
            return;
        }
        let (roots, given) = (&mut self.roots, &self.eigenvalues[start..]);
        roots.iter_mut().zip(given).for_each(|(root, eigenvalue)| *root = eigenvalue.wide());
        roots.sort_unstable_by(|a, b| b.total_cmp(a));
        // Dividing by the largest first keeps the sum in range.
        let largest = roots[0];
        let mean = roots.iter().map(|it| it / largest).sum::<f64>() / self.dim as f64;
        roots.iter_mut().for_each(|it| *it = (*it / largest / mean).sqrt());
    }

    /// B ← Q √Λ, with Qᵀ = H₀ H₁ ⋯, where Hₖ takes eₖ to the direction of d − k normals.
    fn orient(&mut self, cx: &Context) {
        let (dim, panels) = (self.dim, &mut self.panels[..]);
        vectorized!(|simd| for first in cx.steps(dim, WIDTH) {
            let end = dim.min(first + WIDTH);
            let mut normals = self.normals.take((first..end).map(|k| dim - k).sum());
            panels.fill(0.0);
            for k in first..end {
                self.reflections.set(k, normals.iter().copied());
                normals = &normals[dim - k..];
                panels[place(dim, k, k)] = 1.0;
            }
            for done in cx.rows(end) {
                self.reflections.apply(simd, end - 1 - done, panels);
            }
            for (first, panel) in
                (first..end).step_by(LANES).zip(panels.chunks_exact_mut(dim * LANES))
            {
                let mut squares = Pack::zero(simd);
                for (pack, &root) in panel.chunks_exact_mut(LANES).zip(&self.roots) {
                    let entries = Pack::load(simd, pack) * root;
                    entries.store(pack);
                    squares = entries.mul_add(entries, squares);
                }
                (squares - 1.0).store(&mut self.excesses[first..]);
                let rows = &mut self.root[first * self.stride..][..LANES * self.stride];
                scatter_lanes(panel, self.stride, rows);
            }
        });
    }

    /// Rotates each row x with the first later row y whose length is on the other side of 1:
    ///
    /// ```text
    /// x ← c x − s y      y ← c y + s x      s / c = q / b,  c² + s² = 1,  c > 0
    ///
    /// q = p + sign(p) √(p² − a b)           p = x · y,  a = ‖x‖² − 1,  b = ‖y‖² − 1
    /// ```
    fn equalize(&mut self, cx: &Context) {
        let (dim, stride, excesses) = (self.dim, self.stride, &mut self.excesses);
        vectorized!(|simd| for i in cx.rows(dim - 1) {
            let a = excesses[i];
            // The excesses sum to 0, so one that has no opposite is only rounding.
            let Some(j) = (i + 1..dim).find(|&j| a * excesses[j] < 0.0) else { continue };
            let (earlier, later) = self.root.split_at_mut(j * stride);
            let (x, y) = (&mut earlier[i * stride..][..stride], &mut later[..stride]);
            let (p, b) = (dot(simd, x, y).sum(), excesses[j]);
            let q = p + (p * p - a * b).sqrt().copysign(p);
            let length = (b * b + q * q).sqrt().copysign(b);
            let (c, s) = (b / length, q / length);
            for (x, y) in x.chunks_exact_mut(LANES).zip(y.chunks_exact_mut(LANES)) {
                let (old_x, old_y) = (Pack::load(simd, x), Pack::load(simd, y));
                old_y.mul_add(-s, old_x * c).store(x);
                old_x.mul_add(s, old_y * c).store(y);
            }
            excesses[j] += a;
        });
    }

    /// Fisher and Yates' shuffle, which puts each row at a uniform place among those before it.
    fn shuffle(&mut self) {
        for (k, uniform) in self.uniforms.take(self.dim)[..self.dim].iter().enumerate() {
            self.starts[k] = k * self.stride;
            self.starts.swap(k, (uniform * (k + 1) as f64) as usize);
        }
    }

    /// Puts the rows of L = P B H₀ H₁ ⋯ from `first` on in the panels. Hₖ clears row k to the right
    /// of its diagonal, but for rounding.
    fn triangulate(&mut self, cx: &Context, first: usize) {
        let (dim, panels) = (self.dim, &mut self.panels[..]);
        let end = dim.min(first + WIDTH);
        let rows = (end - first).next_multiple_of(LANES);
        gather_lanes(&self.root, &self.starts[first..end], &mut panels[..rows * dim]);
        vectorized!(|simd| for k in cx.rows(end) {
            if k >= first {
                self.reflections.set(k, entries(dim, panels, k, k));
            }
            self.reflections.apply(simd, k, panels);
        });
    }
}

/// Where entry j of row k lies in the two panels that hold that row.
#[inline(always)]
fn place(dim: usize, k: usize, j: usize) -> usize {
    (k % WIDTH / LANES * dim + j) * LANES + k % LANES
}

/// The entries of row k from entry j on, and then some numbers to ignore.
#[inline(always)]
fn entries(dim: usize, panels: &[f64], k: usize, j: usize) -> impl Iterator<Item = f64> {
    panels[place(dim, k, j) - k % LANES..].chunks_exact(LANES).map(move |pack| pack[k % LANES])
}

impl<T: Float> FactorRows<T> for SpectralRows<'_, T> {
    fn next_block(&mut self, cx: &Context, most: usize, out: &mut [T]) -> Result<(RowBlock, &[T])> {
        let block = RowBlock::starting_at(self.next_row, self.dim, most);
        let out = &mut out[..block.row_count() * self.dim];
        out.fill(T::ZERO);
        for row in out.chunks_exact_mut(self.dim) {
            let k = self.next_row;
            if k == 0 {
                self.take_roots();
                self.orient(cx);
                self.equalize(cx);
                self.shuffle();
            }
            if k.is_multiple_of(WIDTH) {
                self.triangulate(cx, k);
            }
            let entries = entries(self.dim, &self.panels, k, 0);
            row[..=k].iter_mut().zip(entries).for_each(|(out, entry)| *out = T::of(entry));
            row[k] = row[k].within(T::TINY, 1.0);
            self.next_row = if k + 1 < self.dim { k + 1 } else { 0 };
        }
        cx.check().map(|()| (block, &[][..]))
    }
}
