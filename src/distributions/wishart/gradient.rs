//! Gradients of the summed log-densities. A singular value, whose density is 0, adds nothing.
//!
//! ```text
//! by P:  (ν P⁻¹ − Q⁻¹) / 2        by Q:  (Q⁻¹ P Q⁻¹ − ν Q⁻¹) / 2        by ν:  (c′ + ln det A) / 2
//! ```
//!
//! The gradient by the value has −(d + 1)/2 · X⁻¹ besides.

use super::Wishart;
use super::factors::{Square, block_length, tabulate};
use crate::batch::{
    ByArgument, Context, Cost, Derivatives, take_derivatives, write_gradients, zeroed,
};
use crate::error::Result;
use crate::family::Values;
use crate::linalg::{Factorizer, Matrix, multiply, multiply_symmetric};
use crate::math::Float;

/// A value or a scale.
#[derive(Clone, Copy)]
struct Side<'a, T> {
    matrix: &'a [T],
    inverse: &'a [f64],
    ln_det: f64,
    /// Twice the power of its determinant that the density has besides the loss.
    power: f64,
}

impl<T: Float> Wishart<T> {
    pub(super) fn gradients(
        &self,
        cx: &Context,
        values: &Values<T>,
        by_value: Option<&mut [T]>,
        by_parameters: &mut [Option<&mut [T]>],
    ) -> Result<()> {
        let (dim, size, shape, scales) = (self.dim, self.size(), values.shape, self.scale.batch());
        let [by_df, by_scale] = by_parameters else { unreachable!("there are two parameters") };
        let wanted = [
            by_value.map(|out| ByArgument { out, shape: values.events.shape(), width: size }),
            by_scale.take().map(|out| ByArgument { out, shape: &scales.shape, width: size }),
            by_df.take().map(|out| ByArgument { out, shape: self.df.shape(), width: 1 }),
        ];
        let mean_losses = self.mean_losses(cx)?;
        let (_, mut precisions) = tabulate(cx, &self.scale, dim, Square::Inverse)?;
        // A small product is quickest if whole packs can be read past the end of a matrix.
        precisions.extend([0.0; f64::LANES]);
        let cost = Factorizer::cost(dim) * 3
            + Cost::scalar(6 * size)
            + Cost::multiply_adds::<f64>(2 * size * dim);
        write_gradients(
            cx,
            shape,
            cost,
            Factorizer::batch(dim),
            wanted,
            &|results, mut outs, cx| {
                let (first, block) = (results.start, block_length(dim).min(results.len()));
                let mut matrices = self.matrices(values, shape, first);
                let (mut ln_dets, mut inverses) = (zeroed(block)?, zeroed(block * size)?);
                let (mut scale_starts, mut df_index) =
                    (self.scale_starts(shape, first), self.df.layout.index(shape, first));
                let mut room = Vec::new();
                for count in
                    results.clone().step_by(block).map(|done| block.min(results.end - done))
                {
                    matrices.next_block(cx, count)?;
                    matrices.invert(cx, &mut ln_dets[..count], &mut inverses[..count * size])?;
                    for (i, &value_start) in matrices.starts.iter().enumerate() {
                        let (start, at) = (scale_starts.step(), df_index.step());
                        let value = Side {
                            matrix: &values.events.data[value_start..],
                            inverse: &inverses[i * size..],
                            ln_det: ln_dets[i],
                            power: -((dim + 1) as f64),
                        };
                        let scale = Side {
                            matrix: self.scale_at(start),
                            inverse: &precisions[start..],
                            ln_det: self.ln_dets[start / size],
                            power: 0.0,
                        };
                        let (df, outs) = (
                            self.df.data()[at].wide(),
                            take_derivatives(&mut outs, [size, size, 1], 1),
                        );
                        self.derivatives(cx, [value, scale], df, mean_losses[at], &mut room, outs)?;
                    }
                }
                Ok(())
            },
        )
    }

    /// Writes the derivatives of one log-density: by its value, by its scale and by ν.
    fn derivatives(
        &self,
        cx: &Context,
        [value, scale]: [Side<T>; 2],
        df: f64,
        mean_loss: f64,
        room: &mut Vec<f64>,
        [by_value, by_scale, by_df]: Derivatives<T, 3>,
    ) -> Result<()> {
        if value.ln_det == f64::NEG_INFINITY {
            return Ok(());
        }
        let ([p, q], [by_p, by_q]) = (self.p_and_q(value, scale), self.p_and_q(by_value, by_scale));
        if let Some(out) = by_df {
            let ln_det = (p.ln_det - q.ln_det) - self.dim as f64 * libm::log(df);
            out[0] = T::of((mean_loss + ln_det) / 2.0);
        }
        if let Some(out) = by_p {
            for ((out, of_p), of_q) in out.iter_mut().zip(p.inverse).zip(q.inverse) {
                *out = T::of(((df + p.power) * of_p - of_q) / 2.0);
            }
        }
        let Some(out) = by_q else { return Ok(()) };
        let sandwich = sandwich(cx, self.dim, p.matrix, q.inverse, room)?;
        for ((out, entry), of_q) in out.iter_mut().zip(sandwich).zip(q.inverse) {
            *out = T::of((entry - (df - q.power) * of_q) / 2.0);
        }
        Ok(())
    }
}

/// `outer` · `inner` · `outer`.
fn sandwich<'a, T: Float>(
    cx: &Context,
    dim: usize,
    inner: &[T],
    outer: &[f64],
    room: &'a mut Vec<f64>,
) -> Result<&'a [f64]> {
    if room.is_empty() {
        *room = zeroed(2 * dim * dim + f64::LANES)?;
    }
    let (half, whole) = room.split_at_mut(dim * dim);
    // The halves of a value may differ within the tolerance, and it stands for their mean.
    for (i, row) in cx.rows(dim).zip(whole.chunks_exact_mut(dim)) {
        for (j, out) in row.iter_mut().enumerate() {
            *out = inner[i * dim + j].wide().midpoint(inner[j * dim + i].wide());
        }
    }
    let outer = Matrix::square(outer, dim);
    multiply(cx, outer, Matrix::square(whole, dim), half)?;
    multiply_symmetric(cx, Matrix::square(half, dim), outer, whole)?;
    Ok(whole)
}
