//! Runs a plan.

mod expr;
mod join;
mod select;

use std::rc::Rc;

use foldhash::{HashMap, HashSet};

use crate::catalog::Catalog;
use crate::error::Result;
use crate::plan::{Query, SetOperator, Slot, Subquery};
use crate::rows::Rows;
use crate::value::Value;

/// The current row of a slot. Without one, all its columns are NULL.
type Cursor = Option<(Rc<Rows>, usize)>;

/// The current rows of some slots, kept for later.
type Tuple = Vec<(Slot, Cursor)>;

pub struct Runner<'a> {
    catalog: &'a Catalog<'a>,
    parameters: Vec<Value>,
    cursors: Vec<Cursor>,
}

impl<'a> Runner<'a> {
    pub fn new(catalog: &'a Catalog<'a>, parameters: Vec<Value>, slot_count: usize) -> Self {
        Self { catalog, parameters, cursors: vec![None; slot_count] }
    }

    pub fn rows(&mut self, subquery: &Subquery) -> Result<Rc<Rows>> {
        if let Some(known) = subquery.rows.get() {
            return Ok(known.clone());
        }
        let rows = match &subquery.query {
            Query::Select(select) => self.select(select)?,
            Query::Values(rows) => rows.iter().map(|row| self.values(row)).collect::<Result<_>>()?,
            Query::Combined { operator, keeps_duplicates, sides: [left, right] } => {
                combine(*operator, *keeps_duplicates, self.rows(left)?.to_vec(), self.rows(right)?.to_vec())
            }
            Query::Recursive { slot, keeps_duplicates, first, rest } => {
                self.recurse(*slot, *keeps_duplicates, first, rest)?
            }
        };
        let rows = Rc::new(Rows::of(rows, subquery.width));
        Ok(if subquery.outer.is_empty() { subquery.rows.get_or_init(|| rows).clone() } else { rows })
    }

    fn recurse(
        &mut self,
        slot: Slot,
        keeps_duplicates: bool,
        first: &Subquery,
        rest: &Subquery,
    ) -> Result<Vec<Vec<Value>>> {
        let mut all = Vec::new();
        let mut seen = HashSet::default();
        let mut added = self.rows(first)?.to_vec();
        loop {
            added.retain(|row| keeps_duplicates || seen.insert(row.clone()));
            if added.is_empty() {
                return Ok(all);
            }
            all.extend_from_slice(&added);
            self.cursors[slot] = Some((Rc::new(Rows::of(added, first.width)), 0));
            added = self.rows(rest)?.to_vec();
        }
    }

    fn save<'s>(&self, slots: impl IntoIterator<Item = &'s Slot>) -> Tuple {
        slots.into_iter().map(|slot| (*slot, self.cursors[*slot].clone())).collect()
    }

    fn restore(&mut self, tuple: &Tuple) {
        for (slot, cursor) in tuple {
            self.cursors[*slot].clone_from(cursor);
        }
    }

    fn clear<'s>(&mut self, slots: impl IntoIterator<Item = &'s Slot>) {
        for slot in slots {
            self.cursors[*slot] = None;
        }
    }
}

fn combine(
    operator: SetOperator,
    keeps_duplicates: bool,
    mut left: Vec<Vec<Value>>,
    mut right: Vec<Vec<Value>>,
) -> Vec<Vec<Value>> {
    if matches!(operator, SetOperator::Union) {
        left.append(&mut right);
    }
    let mut seen = HashSet::default();
    left.retain(|row| keeps_duplicates || seen.insert(row.clone()));
    let mut counts = HashMap::<_, usize>::default();
    for row in right {
        *counts.entry(row).or_default() += 1;
    }
    left.retain(|row| {
        let partner = counts.get_mut(row).filter(|count| **count > 0);
        let has_partner = partner.is_some();
        if let Some(count) = partner {
            *count -= 1;
        }
        has_partner == matches!(operator, SetOperator::Intersect)
    });
    left
}
