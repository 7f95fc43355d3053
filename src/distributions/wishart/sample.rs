//! Drawing Cholesky factors, so that no matrix is factored for a draw.
//!
//! With C the factor of S, and Z a [`Bartlett`] factor, whose entries are 1/√2 of the usual ones:
//!
//! ```text
//! Wishart:   √2 · C Z,       bₖ = (ν − k)/2
//! inverse:   C Z⁻¹ / √2,     bₖ = (ν − d + 1 + k)/2
//! ```
//!
//! The rows of C are scaled to length 1 beforehand, which keeps the products in range whatever S is.
//! Rows up to k of a draw need only rows up to k of Z, so a large draw comes a block at a time.

use std::f64::consts::SQRT_2;

use super::products::TriangularProducts;
use super::{Variant, Wishart};
use crate::batch::{Context, Cost, Gather, Layout, Rows, count, join, zeroed};
use crate::distributions::matrices::{Bartlett, GammaShapes};
use crate::error::Result;
use crate::family::calls::draws_shape;
use crate::family::{FactorRows, RowBlock};
use crate::linalg::Operation;
use crate::math::{Float, lanewise};
use crate::random::{Draws, Owner};

/// The factors of the stored scales, with rows of length 1, and what each row of a draw is
/// multiplied by to make up for that.
#[derive(Debug)]
pub(super) struct UnitFactors<T> {
    rows: Vec<T>,
    multipliers: Vec<T>,
}

impl<T: Float> UnitFactors<T> {
    /// From the stored `scales` and their Cholesky `factors`.
    pub fn new(
        cx: &Context,
        variant: Variant,
        dim: usize,
        scales: &[T],
        factors: &[f64],
    ) -> Result<Self> {
        let mut rows = zeroed(factors.len())?;
        let mut multipliers = zeroed(factors.len() / dim)?;
        let constant = if variant == Variant::Inverse { 1.0 / SQRT_2 } else { SQRT_2 };
        let items = (Rows::new(&mut rows, dim), Rows::new(&mut multipliers, 1));
        cx.for_each(items, Cost::scalar(8 + dim / 2), |first, (rows, multipliers), _| {
            for (row, (out, multiplier)) in
                (first..).zip(rows.data.chunks_exact_mut(dim).zip(multipliers.data))
            {
                let entries = &factors[row * dim..][..=row % dim];
                let length = scales[row * dim + row % dim].wide().sqrt();
                out.iter_mut().zip(entries).for_each(|(out, entry)| *out = T::of(entry / length));
                *multiplier = T::of(constant * length);
            }
            Ok(())
        })?;
        Ok(Self { rows, multipliers })
    }
}

impl<T: Float> Wishart<T> {
    fn gamma_shapes(&self) -> GammaShapes {
        let (offset, step) = match self.variant {
            Variant::Inverse => (-((self.dim - 1) as f64) / 2.0, 0.5),
            _ => (0.0, -0.5),
        };
        GammaShapes { first_drawn_row: 0, weight: 0.5, offset, step }
    }

    fn owner(&self) -> Owner {
        match self.variant {
            Variant::Direct => Owner(1),
            Variant::Inverse => Owner(2),
            Variant::Correlation => Owner(3),
        }
    }
}

/// One thread's source of rows.
pub(super) struct WishartRows<'a, T> {
    bartlett: Bartlett<'a, T>,
    products: TriangularProducts<'a, T>,
    /// Of each row, or none for a correlation.
    multipliers: Option<Gather<'a, T>>,
    sigmas: Vec<T>,
}

impl<'a, T: Float> WishartRows<'a, T> {
    /// Starts at factor number `first` of a call.
    pub fn new(law: &'a Wishart<T>, draws: &Draws, first: usize) -> Result<Self> {
        let (dim, shape) = (law.dim, &draws_shape(law, draws));
        let address = draws.address(law.owner(), count(&law.batch.shape), first);
        let unit = &law.unit_factors;
        let multipliers = (law.variant != Variant::Correlation).then(|| {
            let layout = Layout::dense(&join(&law.scale.batch().distinct, &[dim]));
            Gather::new(&unit.multipliers, &layout, &join(shape, &[dim]), first * dim)
        });
        let operation =
            if law.variant == Variant::Inverse { Operation::Divide } else { Operation::Multiply };
        Ok(Self {
            bartlett: Bartlett::new(
                dim,
                law.gamma_shapes(),
                address,
                0,
                law.df.gather(shape, first),
            ),
            products: TriangularProducts::new(
                dim,
                operation,
                &unit.rows,
                law.scale_starts(shape, first),
            )?,
            multipliers,
            sigmas: Vec::new(),
        })
    }
}

impl<T: Float> FactorRows<T> for WishartRows<'_, T> {
    fn next_block(&mut self, cx: &Context, most: usize, out: &mut [T]) -> Result<(RowBlock, &[T])> {
        let Self { bartlett, products, sigmas, .. } = self;
        let block = if let Some(rows) = bartlett.rows_to_share(cx, most) {
            sigmas.resize(rows, T::ZERO);
            products.write_together(cx, bartlett, out, sigmas)?
        } else {
            let variates = bartlett.next_block(products.convenient_rows(most));
            let block = variates.block.clone();
            sigmas.resize(block.row_count(), T::ZERO);
            products.write(cx, variates, out, sigmas);
            block
        };
        cx.check()?;
        let Some(multipliers) = &mut self.multipliers else { return Ok((block, &[])) };
        let multipliers = multipliers.take(sigmas.len());
        lanewise!(sigmas, |sigmas, multipliers| (sigmas * multipliers).clamp_normal());
        Ok((block, sigmas))
    }
}
