//! Nested loops.

use std::rc::Rc;

use super::{Runner, Tuple};
use crate::error::Result;
use crate::plan::{Expr, Input, SetCall, Slot, Source, Step, filled_by};
use crate::rows::Rows;
use crate::value::Value;

/// Below this, reading all rows is quicker than building an index.
const INDEXED_ROWS: usize = 8;

/// What to do with each combination of rows, while it is the current one.
type Each<'e, 'a> = &'e mut dyn FnMut(&mut Runner<'a>) -> Result<()>;

impl<'a> Runner<'a> {
    pub(super) fn tuples(&mut self, steps: &[Step]) -> Result<Vec<Tuple>> {
        let slots = filled_by(steps);
        let mut tuples = Vec::new();
        self.join(steps, &mut |runner| {
            tuples.push(runner.save(&slots));
            Ok(())
        })?;
        Ok(tuples)
    }

    fn join(&mut self, steps: &[Step], each: Each<'_, 'a>) -> Result<()> {
        let Some((step, inner)) = steps.split_first() else { return each(self) };
        let mut next =
            |runner: &mut Self| if runner.holds(&step.conditions)? { runner.join(inner, each) } else { Ok(()) };
        match &step.input {
            Input::Source(slot, source) => self.scan(*slot, source, &step.lookups, &mut next),
            Input::Optional(steps) => self.optional(steps, &mut next),
            Input::Full(sides, on) => self.full(sides, on, &mut next),
        }
    }

    fn scan(&mut self, slot: Slot, source: &Source, lookups: &[(usize, Expr)], each: Each<'_, 'a>) -> Result<()> {
        let rows = match source {
            Source::Table(rows) => rows.clone(),
            Source::Query(query) => self.rows(query)?,
            Source::Recursion(own) => self.cursors[*own].clone().expect("a recursive query fills its slot first").0,
            Source::Calls(calls) => Rc::new(self.numbered(calls)?),
        };
        let mut fewest: Option<&[usize]> = None;
        for (column, value) in lookups {
            if fewest.map_or(rows.len(), <[usize]>::len) >= INDEXED_ROWS {
                let found = rows.find(*column, &self.value(value)?);
                fewest = fewest.filter(|fewest| fewest.len() < found.len()).or(Some(found));
            }
        }
        let mut visit = |row: usize| {
            self.cursors[slot] = Some((rows.clone(), row));
            each(self)
        };
        match fewest {
            Some(found) => found.iter().copied().try_for_each(&mut visit),
            None => (0..rows.len()).try_for_each(&mut visit),
        }
    }

    fn numbered(&mut self, calls: &[SetCall]) -> Result<Rows> {
        let row =
            |(number, parts): (i64, Vec<Vec<Value>>)| parts.into_iter().flatten().chain([number.into()]).collect();
        let rows = (1..).zip(self.zip_calls(calls)?).map(row).collect();
        Ok(Rows::of(rows, calls.iter().map(SetCall::width).sum::<usize>() + 1))
    }

    fn optional(&mut self, steps: &[Step], each: Each<'_, 'a>) -> Result<()> {
        let mut is_matched = false;
        self.join(steps, &mut |runner| {
            is_matched = true;
            each(runner)
        })?;
        if is_matched {
            return Ok(());
        }
        self.clear(&filled_by(steps));
        each(self)
    }

    fn full(&mut self, [left, right]: &[Vec<Step>; 2], on: &Expr, each: Each<'_, 'a>) -> Result<()> {
        let mut partners: Vec<_> = self.tuples(right)?.into_iter().map(|tuple| (tuple, false)).collect();
        for tuple in self.tuples(left)? {
            self.restore(&tuple);
            let mut is_matched = false;
            for (partner, is_taken) in &mut partners {
                self.restore(partner);
                if self.holds([on])? {
                    is_matched = true;
                    *is_taken = true;
                    each(self)?;
                }
            }
            if !is_matched {
                self.clear(&filled_by(right));
                each(self)?;
            }
        }
        self.clear(&filled_by(left));
        for (partner, _) in partners.iter().filter(|(_, is_taken)| !is_taken) {
            self.restore(partner);
            each(self)?;
        }
        Ok(())
    }
}
