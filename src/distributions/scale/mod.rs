//! Laws of one positive number. Each is a distribution by itself, and a prior for a covariance's σ.
//!
//! A law is one file, which implements [`ScaleLaw`](law::ScaleLaw) on packs. [`kernels`] makes
//! loops over slices of that, [`Scorer`] adds the terms that depend on one parameter alone, and
//! [`ScaleFamily`] broadcasts and schedules it all.

mod exponential;
mod family;
mod half_cauchy;
mod half_normal;
mod half_student_t;
mod kernels;
mod known;
mod law;
mod log_normal;
mod parameters;
mod scorer;

pub use self::family::{Sampler, ScaleFamily};
pub use self::kernels::LogSpaceTerms;
pub use self::known::KNOWN_SCALES;
pub use self::law::Moments;
pub use self::parameters::{Numbers, Parameters};
pub use self::scorer::Scorer;
use crate::api::kind::ScaleKind;
use crate::family::Definition;

/// The public types.
pub mod laws {
    pub use super::exponential::Exponential;
    pub use super::half_cauchy::HalfCauchy;
    pub use super::half_normal::HalfNormal;
    pub use super::half_student_t::HalfStudentT;
    pub use super::log_normal::LogNormal;
}

pub fn definitions() -> impl Iterator<Item = &'static Definition> {
    let definitions = [
        half_cauchy::HalfCauchyLaw::definition(),
        half_normal::HalfNormalLaw::definition(),
        half_student_t::HalfStudentTLaw::definition(),
        exponential::ExponentialLaw::definition(),
        log_normal::LogNormalLaw::definition(),
        &KNOWN_SCALES,
    ];
    definitions.into_iter()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;
    use crate::api::Law;
    use crate::family::same_family;
    use crate::random::Owner;

    #[test]
    fn no_two_laws_share_an_owner() {
        let mut taken = BTreeSet::new();
        for definition in definitions() {
            let ones = vec![(&[1.0][..], &[][..]); definition.parameters.len()];
            let law = Law::<f64, ()>::build(definition, 0, None, &ones).unwrap();
            let family: &ScaleFamily<f64> = same_family(&*law.family).unwrap();
            let owners = family.kernels.owners();
            if family.name == "HalfCauchy" {
                assert_eq!(owners, [Owner::SHARED; 2]);
                continue;
            }
            for owner in owners {
                assert!(owner >= Owner(64) && taken.insert(owner), "{}: {owner:?}", family.name);
            }
        }
    }
}
