//! Why a value is outside a support.

use super::{FINITE, Support, label, not_definite, vector};
use crate::batch::{Context, View, Violation, unravel};
use crate::error::{Error, Result};
use crate::math::Float;

impl Support {
    /// What is wrong with the first event of `value` that is outside the set, if there is one.
    pub(crate) fn explain<T: Float>(self, cx: &Context, value: &View<T>) -> Result<Option<Error>> {
        let mut inside = Vec::new();
        self.check(cx, value, &mut inside)?;
        let Some(position) = inside.iter().position(|&inside| !inside) else { return Ok(None) };

        let n = value.shape().last().copied().unwrap_or(1);
        let events = value.events(&[n, n][..self.rank()])?;
        let mut index = events.layout.index(events.shape(), position);
        let event = &events.data[index.clone().step()..][..n.pow(self.rank() as u32)];
        let violation = match self {
            _ if event.is_empty() => {
                Violation::measured(&[], "has length", 0.0, "it needs at least one entry")
            }
            Self::Positive => Violation::entry(&[], event[0], "it must be above 0"),
            Self::NonNegative => Violation::entry(&[], event[0], "it must be 0 or above"),
            Self::Labels(_) => label::not_a_label(event[0].wide()),
            Self::RealVector => {
                let j = event.iter().take_while(|x| x.wide().is_finite()).count();
                Violation::entry(&[j], event[j], FINITE)
            }
            Self::Simplex | Self::LogSimplex => vector::diagnose(self, event),
            _ => match self.verify_run(cx, events.data, n, &mut index, 1) {
                Err((_, violation)) => violation,
                Ok(_) => match (0..n).find(|k| !(event[k * n + k] > T::ZERO)) {
                    Some(k) => {
                        Violation::entry(&[k, k], event[k * n + k], "the diagonal must be above 0")
                    }
                    None => {
                        let index = unravel(position, events.shape());
                        return not_definite(cx, value.name, index, n, event).map(Some);
                    }
                },
            },
        };
        Ok(Some(events.refuse(position, events.shape(), violation)))
    }
}
