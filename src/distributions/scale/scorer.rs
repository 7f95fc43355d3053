//! Whole densities and gradients: a law's kernels, plus its [`Term`](super::law::Term)s.

use super::ScaleFamily;
use super::kernels::{Blocks, Kernels, LogSpaceTerms, is_outside};
use super::law::OfParameter;
use super::parameters::Parameters;
use crate::batch::{Cache, Demand, Gather, Parameter, count};
use crate::math::{Float, Slot, lanewise};
use crate::support::Support;

/// A longer table would take too much memory, and too long to make without hearing an interrupt.
const LONGEST_TABLE: usize = 1 << 20;

/// A term and its derivative, at each stored number of a parameter.
#[derive(Clone, Default)]
pub struct TermTables<T> {
    values: Table<T>,
    derivatives: Table<T>,
}

/// A function at each stored number of a parameter, kept once those numbers are used again.
#[derive(Default)]
struct Table<T> {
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
        let terms = self.parameters.iter().enumerate().filter_map(|(place, parameter)| {
            let (function, table) = (self.kernels.term(place).value?, &self.tables[place].values);
            Some(ParameterTerm::new(function, table, parameter, place, shape, first))
        });
        Scorer {
            kernels: self.kernels,
            parameters: self.gather(shape, first),
            terms: terms.collect(),
            sum: Vec::new(),
            derivatives: Vec::new(),
        }
    }

    /// The same for all derivatives, and no densities.
    pub fn differentiator(&self, shape: &[usize], first: usize) -> Scorer<'_, T> {
        let derivatives = self.parameters.iter().enumerate().filter_map(|(place, parameter)| {
            let function = self.kernels.term(place).derivative?;
            let table = &self.tables[place].derivatives;
            Some(ParameterTerm::new(function, table, parameter, place, shape, first))
        });
        Scorer {
            kernels: self.kernels,
            parameters: self.gather(shape, first),
            terms: Vec::new(),
            sum: Vec::new(),
            derivatives: derivatives.collect(),
        }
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
                write_sums(first.take(parameters), second.take(parameters), &mut self.sum);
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
            zero_outside(self.kernels.support(), x, out);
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

fn write_sums<T: Float>(first: &[T], second: &[T], out: &mut [T]) {
    lanewise!(out, |first, second| first + second);
}

fn add<T: Float>(terms: &[T], out: &mut [T]) {
    lanewise!(out, |out, terms| out + terms);
}

fn zero_outside<T: Float>(support: Support, x: &[T], out: &mut [T]) {
    lanewise!(out, |out, x| (!is_outside(support, x)).select_or_zero(out));
}

/// Reads consecutive blocks of a function of one parameter.
struct ParameterTerm<'a, T> {
    /// That of the parameter, among the law's.
    place: usize,
    function: OfParameter<T>,
    /// Without one, each block is worked out as it comes.
    table: Option<Gather<'a, T>>,
    block: Vec<T>,
}

impl<'a, T: Float> ParameterTerm<'a, T> {
    fn new(
        function: OfParameter<T>,
        table: &'a Table<T>,
        parameter: &Parameter<T>,
        place: usize,
        shape: &[usize],
        first: usize,
    ) -> Self {
        let table = table
            .get(function, parameter.data(), count(shape), first)
            .map(|table| Gather::new(table, &parameter.layout, shape, first));
        Self { place, function, table, block: Vec::new() }
    }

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
