//! Whole densities and gradients: a law's kernels, plus its [`Term`]s.

use super::ScaleFamily;
use super::kernels::{Blocks, Kernels, LogSpaceTerms, is_outside};
use super::law::{OfParameter, Term};
use super::parameters::Parameters;
use crate::batch::{Cache, Demand, Gather, count};
use crate::math::{Float, Slot, lanewise};

/// A longer table would take too much memory, and too long to make without hearing an interrupt.
const LONGEST_TABLE: usize = 1 << 20;

/// A function at each stored number of a parameter, kept once those numbers are used again.
#[derive(Default)]
pub struct Table<T> {
    numbers: Cache<Vec<T>>,
    calls: Demand,
}

impl<T: Float> Table<T> {
    /// The table for the part of a call from result number `first` on. It is made once the `stored`
    /// numbers are broadcast, or serve a second call. Only a call's first part counts the call.
    fn get(
        &self,
        function: OfParameter<T>,
        stored: &[T],
        results: usize,
        first: usize,
    ) -> Option<&Vec<T>> {
        let is_reused = stored.len() < results || first == 0 && self.calls.add(1) > 0;
        if !is_reused || stored.len() > LONGEST_TABLE {
            return self.numbers.get();
        }
        let make = || {
            let mut table = vec![T::ZERO; stored.len()];
            function(stored, &mut table);
            Ok(table)
        };
        self.numbers.get_or_make(make).ok()
    }
}

impl<T> Clone for Table<T> {
    fn clone(&self) -> Self {
        Self { numbers: self.numbers.clone(), calls: Demand::default() }
    }
}

/// Scores consecutive blocks of values, each under the next distributions of a batch.
pub struct Scorer<'a, T> {
    kernels: &'a dyn Kernels<T>,
    parameters: Parameters<'a, T>,
    terms: Vec<ParameterTerm<'a, T>>,
    sum: Vec<T>,
    /// Only if the derivatives by the parameters are wanted.
    derivatives: Vec<ParameterTerm<'a, T>>,
}

impl<T: Float> ScaleFamily<T> {
    /// For the elements of `shape` from `first` on. It gives all but the derivatives by the
    /// parameters.
    pub fn scorer(&self, shape: &[usize], first: usize) -> Scorer<'_, T> {
        let terms = self.terms(|term| term.value, &self.term_tables, shape, first);
        let (kernels, parameters) = (self.kernels, self.gather(shape, first));
        Scorer { kernels, parameters, terms, sum: Vec::new(), derivatives: Vec::new() }
    }

    /// A [`scorer`](Self::scorer) that gives all derivatives, and no densities.
    pub fn differentiator(&self, shape: &[usize], first: usize) -> Scorer<'_, T> {
        let derivatives = self.terms(|term| term.derivative, &self.derivative_tables, shape, first);
        let (kernels, parameters) = (self.kernels, self.gather(shape, first));
        Scorer { kernels, parameters, terms: Vec::new(), sum: Vec::new(), derivatives }
    }

    /// A reader of this `part` of each parameter's term, where it has one.
    fn terms<'a>(
        &self,
        part: impl Fn(Term<T>) -> Option<OfParameter<T>>,
        tables: &'a [Table<T>],
        shape: &[usize],
        first: usize,
    ) -> Vec<ParameterTerm<'a, T>> {
        let terms = self.parameters.iter().enumerate().filter_map(|(place, parameter)| {
            let function = part(self.kernels.term(place))?;
            let table = tables[place].get(function, parameter.data(), count(shape), first);
            let table = table.map(|table| Gather::new(table, &parameter.layout, shape, first));
            Some(ParameterTerm { place, function, table, block: Vec::new() })
        });
        terms.collect()
    }
}

impl<T: Float> Scorer<'_, T> {
    /// The densities, or their logarithms.
    pub fn densities(&mut self, x: &[T], log: bool, out: &mut [Slot<T>]) {
        let parameters = &self.parameters.take(x.len());
        let terms = match &mut self.terms[..] {
            [] => &[][..],
            [only] => only.take(parameters),
            [first, second] => {
                self.sum.resize(x.len(), T::ZERO);
                let (first, second) = (first.take(parameters), second.take(parameters));
                let sum = &mut self.sum[..];
                lanewise!(sum, |first, second| first + second);
                &self.sum
            }
            _ => unreachable!("a law has at most two parameters"),
        };
        self.kernels.densities(x, parameters, terms, log, out);
    }

    /// The derivatives of the log-densities that are wanted. They are 0 outside the support.
    pub fn gradients(
        &mut self,
        x: &[T],
        mut by_x: Option<&mut [T]>,
        by_parameters: &mut [Option<&mut [T]>],
    ) {
        let parameters = &self.parameters.take(x.len());
        self.kernels.gradients(x, parameters, by_x.as_deref_mut(), by_parameters);
        add_derivatives(&mut self.derivatives, parameters, by_parameters);
        for out in by_parameters.iter_mut().flatten().map(|out| &mut **out).chain(by_x) {
            let support = self.kernels.support();
            lanewise!(out, |out, x| (!is_outside(support, x)).select_or_zero(out));
        }
    }

    pub fn in_log_space(&mut self, x: &[T], ln_x: &[T], mut out: LogSpaceTerms<T>) {
        let parameters = &self.parameters.take(x.len());
        self.kernels.in_log_space(x, ln_x, parameters, &mut out);
        if let Some(out) = out.log_density {
            self.terms.iter_mut().for_each(|term| add(term.take(parameters), out));
        }
        add_derivatives(&mut self.derivatives, parameters, out.by_parameters);
    }
}

fn add_derivatives<T: Float>(
    derivatives: &mut [ParameterTerm<T>],
    parameters: Blocks<T>,
    by_parameters: &mut [Option<&mut [T]>],
) {
    for derivative in derivatives {
        if let Some(Some(out)) = by_parameters.get_mut(derivative.place) {
            add(derivative.take(parameters), out);
        }
    }
}

fn add<T: Float>(terms: &[T], out: &mut [T]) {
    lanewise!(out, |out, terms| out + terms);
}

/// Reads consecutive blocks of a function of one parameter.
struct ParameterTerm<'a, T> {
    /// Which parameter it is.
    place: usize,
    function: OfParameter<T>,
    /// Without one, each block is worked out as it comes.
    table: Option<Gather<'a, T>>,
    block: Vec<T>,
}

impl<T: Float> ParameterTerm<'_, T> {
    /// For the next distributions, which have these parameters.
    fn take(&mut self, parameters: Blocks<T>) -> &[T] {
        let numbers = parameters[self.place];
        if let Some(table) = &mut self.table {
            return table.take(numbers.len());
        }
        self.block.resize(numbers.len(), T::ZERO);
        (self.function)(numbers, &mut self.block);
        &self.block
    }
}
