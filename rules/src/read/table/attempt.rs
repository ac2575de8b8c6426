//! Adds a check whole or not at all, so that one which is skipped leaves no rule, column or type behind.

use super::{Check, Keys, Skip, TableDefinition};
use crate::Field;
use crate::model::path::field_mut;

/// What was there before one change.
pub(super) enum Earlier {
    Field(String, Box<Field>),
    Untyped(String),
    Id(String, Option<usize>),
}

impl TableDefinition {
    /// Adds a check once for each of its levels, such as `warn` and `fail`. A level is listed as skipped if `add`
    /// refuses it, or leaves a key over.
    pub fn enforce(
        &mut self,
        levels: impl IntoIterator<Item = Check>,
        keys: &Keys,
        mut add: impl FnMut(&mut Self, Check) -> Result<(), Skip>,
    ) {
        let mut last_reason = None;
        for check in levels {
            let outcome = self.attempt(|table| add(table, check.clone()).and_then(|()| keys.all_taken()));
            if let Err(Skip(reason)) = outcome
                && last_reason.as_ref() != Some(&reason)
            {
                self.skip(&check.id, &reason, &check.place);
                last_reason = Some(reason);
            }
        }
    }

    /// Undoes all that `add` did if it fails.
    pub fn attempt<T>(&mut self, add: impl FnOnce(&mut Self) -> Result<T, Skip>) -> Result<T, Skip> {
        let is_outermost = self.journal.is_none();
        let changes = self.journal.get_or_insert_default().len();
        let contract = &self.contract;
        let fields = contract.fields.len();
        let rules = contract.rules.len();
        let overrides = contract.overrides.len();
        let skipped = contract.skipped.len();
        let sla = contract.sla.clone();
        let event_time = contract.source.event_time.clone();
        let primary_key = contract.primary_key.clone();
        let unknown_fields = contract.unknown_fields;

        let outcome = add(self);
        if outcome.is_err() {
            self.undo(changes);
            self.forget_columns(fields);
            let contract = &mut self.contract;
            contract.rules.truncate(rules);
            contract.overrides.truncate(overrides);
            contract.skipped.truncate(skipped);
            contract.sla = sla;
            contract.source.event_time = event_time;
            contract.primary_key = primary_key;
            contract.unknown_fields = unknown_fields;
        }
        if is_outermost {
            self.journal = None;
        }
        outcome
    }

    pub(super) fn note(&mut self, earlier: Earlier) {
        if let Some(journal) = &mut self.journal {
            journal.push(earlier);
        }
    }

    fn undo(&mut self, kept: usize) {
        let undone = self.journal.get_or_insert_default().split_off(kept);
        for earlier in undone.into_iter().rev() {
            match earlier {
                Earlier::Field(path, field) => {
                    if let Some(changed) = field_mut(&mut self.contract.fields, &path) {
                        *changed = *field;
                    }
                }
                Earlier::Untyped(path) => {
                    self.untyped.insert(path);
                }
                Earlier::Id(id, Some(count)) => {
                    self.ids.insert(id, count);
                }
                Earlier::Id(id, None) => {
                    self.ids.remove(&id);
                }
            }
        }
    }

    fn forget_columns(&mut self, kept: usize) {
        for field in self.contract.fields.split_off(kept) {
            self.untyped.remove(&field.name);
            for name in [field.name.to_lowercase(), field.name] {
                if self.columns.get(&name).is_some_and(|at| *at >= kept) {
                    self.columns.remove(&name);
                }
            }
        }
    }
}
