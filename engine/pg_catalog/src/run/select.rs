//! What a `SELECT` does with its joined rows: groups, windows, sets, order and limits.

use std::cmp::Ordering;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use super::expr::record;
use super::{Runner, Tuple};
use crate::error::{Error, Result};
use crate::plan::{AggregateCall, Expr, Select, Slot, SortKey, Window, WindowFunction, filled_by};
use crate::rows::Rows;
use crate::value::Value;

/// A tuple's place in a list, after its values for some sort keys.
type Sorted = Vec<(Vec<Value>, usize)>;

impl Runner<'_> {
    pub(super) fn select(&mut self, select: &Select) -> Result<Vec<Vec<Value>>> {
        let mut tuples = self.tuples(&select.from)?;
        if let Some(keys) = &select.group_by {
            tuples = self.group(select, keys, &tuples)?;
        }
        if !select.computed.windows.is_empty() {
            let mut results = vec![Vec::new(); tuples.len()];
            for window in &select.computed.windows {
                self.window(window, &tuples, &mut results)?;
            }
            attach(&mut tuples, select.computed.window_slot, results);
        }
        if !select.computed.sets.is_empty() {
            tuples = self.expand(select, tuples)?;
        }
        let mut skipped = self.count(select.offset.as_ref())?.unwrap_or(0);
        let limit = self.count(select.limit.as_ref())?;
        let mut seen = HashSet::default();
        let mut rows = Vec::new();
        for (_, place) in self.sort(&select.order, &tuples, 0..tuples.len())? {
            if Some(rows.len()) == limit {
                break;
            }
            self.restore(&tuples[place]);
            if let Some(keys) = &select.distinct
                && !seen.insert(self.values(keys)?)
            {
                continue;
            }
            match skipped {
                0 => rows.push(self.values(&select.outputs)?),
                _ => skipped -= 1,
            }
        }
        Ok(rows)
    }

    fn count(&mut self, count: Option<&Expr>) -> Result<Option<usize>> {
        let count = self.values(count)?.first().and_then(Value::as_integer);
        count.map(usize::try_from).transpose().map_err(|_| Error::invalid("LIMIT and OFFSET cannot be negative"))
    }

    /// The places of the tuples that have the same values of `keys`.
    fn partition(&mut self, keys: &[Expr], tuples: &[Tuple]) -> Result<Vec<Vec<usize>>> {
        let mut numbers = HashMap::default();
        let mut parts = Vec::new();
        for (place, tuple) in tuples.iter().enumerate() {
            self.restore(tuple);
            let number = *numbers.entry(self.values(keys)?).or_insert(parts.len());
            if number == parts.len() {
                parts.push(Vec::new());
            }
            parts[number].push(place);
        }
        Ok(parts)
    }

    fn sort(&mut self, keys: &[SortKey], tuples: &[Tuple], places: impl Iterator<Item = usize>) -> Result<Sorted> {
        let mut sorted = Vec::new();
        for place in places {
            self.restore(&tuples[place]);
            sorted.push((self.values(keys.iter().map(|key| &key.value))?, place));
        }
        sorted.sort_by(|(left, _), (right, _)| {
            let mut orders =
                keys.iter().zip(left.iter().zip(right)).map(|(key, (left, right))| compare(key, left, right));
            orders.find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
        });
        Ok(sorted)
    }

    /// A group goes on as its first tuple, with the results of the aggregates.
    fn group(&mut self, select: &Select, keys: &[Expr], tuples: &[Tuple]) -> Result<Vec<Tuple>> {
        let mut groups = self.partition(keys, tuples)?;
        if keys.is_empty() && groups.is_empty() {
            groups.push(Vec::new());
        }
        let no_row = || filled_by(&select.from).into_iter().map(|slot| (slot, None)).collect();
        let mut firsts = Vec::new();
        let mut results = Vec::new();
        for group in groups {
            firsts.push(group.first().map_or_else(no_row, |first| tuples[*first].clone()));
            let calls = select.computed.aggregates.iter();
            results.push(calls.map(|call| self.aggregate(call, tuples, group.iter().copied())).collect::<Result<_>>()?);
        }
        attach(&mut firsts, select.computed.aggregate_slot, results);
        let mut kept = Vec::new();
        for tuple in firsts {
            self.restore(&tuple);
            if self.holds(&select.having)? {
                kept.push(tuple);
            }
        }
        Ok(kept)
    }

    fn aggregate(
        &mut self,
        call: &AggregateCall,
        tuples: &[Tuple],
        places: impl Iterator<Item = usize>,
    ) -> Result<Value> {
        let mut rows = Vec::new();
        for (_, place) in self.sort(&call.order, tuples, places)? {
            self.restore(&tuples[place]);
            if self.holds(&call.filter)? {
                rows.push(self.values(&call.arguments)?);
            }
        }
        if call.is_distinct {
            if call.order.is_empty() {
                rows.sort();
            }
            rows.dedup();
        }
        call.function.of(&rows)
    }

    /// Adds the window's value to the results of each tuple.
    fn window(&mut self, window: &Window, tuples: &[Tuple], results: &mut [Vec<Value>]) -> Result<()> {
        for part in self.partition(&window.partition, tuples)? {
            let sorted = self.sort(&window.order, tuples, part.into_iter())?;
            let mut before = 0;
            for (rank, peers) in sorted.chunk_by(|left, right| left.0 == right.0).enumerate() {
                let frame = sorted[..before + peers.len()].iter().map(|(_, place)| *place);
                let shared = match &window.function {
                    WindowFunction::RowNumber => None,
                    WindowFunction::Rank => Some((before + 1).into()),
                    WindowFunction::DenseRank => Some((rank + 1).into()),
                    WindowFunction::Aggregate(call) => Some(self.aggregate(call, tuples, frame)?),
                };
                for (_, place) in peers {
                    before += 1;
                    results[*place].push(shared.clone().unwrap_or(before.into()));
                }
            }
        }
        Ok(())
    }

    /// Repeats each tuple for the rows of the functions in the select list that return sets.
    fn expand(&mut self, select: &Select, tuples: Vec<Tuple>) -> Result<Vec<Tuple>> {
        let mut expanded = Vec::new();
        let mut results = Vec::new();
        for tuple in tuples {
            self.restore(&tuple);
            for row in self.zip_calls(&select.computed.sets)? {
                expanded.push(tuple.clone());
                results.push(row.into_iter().map(record).collect());
            }
        }
        attach(&mut expanded, select.computed.set_slot, results);
        Ok(expanded)
    }
}

/// Gives each tuple its row of `results`, in `slot`.
fn attach(tuples: &mut [Tuple], slot: Slot, results: Vec<Vec<Value>>) {
    let width = results.first().map_or(0, Vec::len);
    let rows = Rc::new(Rows::of(results, width));
    for (row, tuple) in tuples.iter_mut().enumerate() {
        tuple.push((slot, Some((rows.clone(), row))));
    }
}

fn compare(key: &SortKey, left: &Value, right: &Value) -> Ordering {
    let is_reversed = if left.is_null() || right.is_null() { key.nulls_first } else { key.is_descending };
    if is_reversed { right.cmp(left) } else { left.cmp(right) }
}
