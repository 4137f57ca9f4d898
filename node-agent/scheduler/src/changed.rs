//! The functions whose place in some order is due for another look.

use slotmap::SecondaryMap;

use crate::FunctionId;

/// Holds each function at most once, and gives the latest first.
#[derive(Debug, Default)]
pub(crate) struct Changed {
    is_listed: SecondaryMap<FunctionId, bool>,
    list: Vec<FunctionId>,
}

impl Changed {
    pub(crate) fn add_function(&mut self, function: FunctionId) {
        self.is_listed.insert(function, false);
    }

    pub(crate) fn remove_function(&mut self, function: FunctionId) {
        self.is_listed.remove(function);
        self.list.retain(|&it| it != function);
    }

    pub(crate) fn push(&mut self, function: FunctionId) {
        if !std::mem::replace(&mut self.is_listed[function], true) {
            self.list.push(function);
        }
    }

    pub(crate) fn pop(&mut self) -> Option<FunctionId> {
        let function = self.list.pop()?;
        self.is_listed[function] = false;
        Some(function)
    }
}
