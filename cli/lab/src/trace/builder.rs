//! Turns rows in any order into one workload.

use super::Options;
use crate::limits::{MAX_CALLS, MAX_FUNCTIONS, MAX_TIME};
use crate::{Call, Function, InputError, Names, Source, Workload, seconds};

#[derive(Default)]
pub(super) struct Builder {
    names: Names,
    /// Until `finish`, without their names.
    pub(super) functions: Vec<Function>,
    pub(super) routes: Names,
    /// Until `finish`, an arrival holds the bits of a signed time since the trace's own origin.
    calls: Vec<Call>,
    /// Ends the workload's description.
    pub(super) remark: String,
}

impl Builder {
    pub(super) fn function(&mut self, name: &str) -> Result<u32, String> {
        let id = self.names.intern(name);
        if self.names.len() > MAX_FUNCTIONS {
            return Err(format!("over the limit of {MAX_FUNCTIONS} functions"));
        }
        self.functions
            .resize_with(self.names.len(), Function::default);
        Ok(id)
    }

    pub(super) fn push(&mut self, arrival: i64, call: Call) -> Result<(), String> {
        if self.calls.len() == MAX_CALLS {
            return Err(format!("over the limit of {MAX_CALLS} calls"));
        }
        let arrival = arrival.cast_unsigned();
        self.calls.push(Call { arrival, ..call });
        Ok(())
    }

    pub(super) fn finish(
        mut self,
        source: &Source,
        options: &Options,
    ) -> Result<Workload, InputError> {
        let arrivals = self.calls.iter().map(|call| call.arrival.cast_signed());
        let Some(earliest) = arrivals.min() else {
            return Err(source.error(format!("the trace has no calls{}", self.remark)));
        };
        // Dates count from the first call; times that are already relative stay as they are.
        let is_relative = (0..=MAX_TIME as i64).contains(&earliest);
        let origin = if is_relative { 0 } else { earliest };
        let period = options.period();
        let mut last = 0;
        self.calls.retain_mut(|call| {
            let arrival = call.arrival.cast_signed().abs_diff(origin);
            last = last.max(arrival);
            call.arrival = arrival.saturating_sub(period.start);
            period.contains(&arrival)
        });
        if self.calls.is_empty() {
            return Err(source.error(format!(
                "no call arrives in the chosen period; the trace runs from {} s to {} s",
                seconds(earliest.abs_diff(origin)),
                seconds(last),
            )));
        }
        if !self.calls.is_sorted_by_key(|call| call.arrival) {
            self.calls.sort_by_key(|call| call.arrival);
        }
        Ok(self.renumbered())
    }

    /// Numbers functions and routes by first arrival, so that the order of rows leaves no mark.
    fn renumbered(mut self) -> Workload {
        let mut workload = Workload::default();
        let mut functions = vec![None; self.names.len()];
        let mut routes = vec![None; self.routes.len()];
        for call in &mut self.calls {
            let old = call.function;
            call.function = *functions[old as usize].get_or_insert_with(|| {
                workload.functions.push(Function {
                    name: self.names[old].to_owned(),
                    ..self.functions[old as usize].clone()
                });
                workload.functions.len() as u32 - 1
            });
            call.route = call.route.map(|old| {
                let intern = || workload.routes.intern(&self.routes[old]);
                *routes[old as usize].get_or_insert_with(intern)
            });
        }
        workload.description = self.remark;
        workload.sequences = vec![self.calls];
        workload
    }
}
