//! Chooses the order of a join's loops, and where each condition is tested.

use super::{Expr, Input, SetCall, Slots, Source, Step};

/// Why an input should be the next loop. The best reason is first.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Merit {
    /// It ends the join at once.
    Empty,
    /// Its rows are looked up by a column of an earlier row.
    Linked,
    /// Its rows are looked up by a constant.
    Filtered,
    /// It drops no row, and others may be linked to it.
    Outer,
    Unlinked,
}

/// All of `conditions` must hold. A slot that none of `inputs` fills belongs to an outer loop.
pub fn order_joins(mut inputs: Vec<Input>, conditions: Vec<Expr>) -> Vec<Step> {
    let mut waiting = Vec::new();
    for condition in conditions {
        split(condition, &mut waiting);
    }
    let mut steps = Vec::new();
    while !inputs.is_empty() {
        let unfilled: Slots = inputs.iter().flat_map(Input::slots).collect();
        let can_run = |input: &Input| (&reads(input) - &input.slots()).is_disjoint(&unfilled);
        let ready = inputs.iter().enumerate().filter(|(_, input)| can_run(input));
        let best = ready.min_by_key(|(_, input)| merit(input, &waiting, &unfilled));
        let input = inputs.remove(best.map_or(0, |(place, _)| place));
        let lookups = lookups(&input, &waiting, &unfilled).map(|(column, value)| (column, value.clone())).collect();
        let unfilled = &unfilled - &input.slots();
        let conditions = waiting.extract_if(.., |condition| condition.slots().is_disjoint(&unfilled)).collect();
        steps.push(Step { input, lookups, conditions });
    }
    steps
}

fn split(condition: Expr, parts: &mut Vec<Expr>) {
    match condition {
        Expr::And(all) => all.into_iter().for_each(|part| split(part, parts)),
        other => parts.push(other),
    }
}

fn merit(input: &Input, conditions: &[Expr], unfilled: &Slots) -> Merit {
    match input {
        Input::Source(_, Source::Table(rows)) if rows.is_empty() => Merit::Empty,
        Input::Optional(_) => Merit::Outer,
        _ => {
            let of_value = |value: &Expr| if value.slots().is_empty() { Merit::Filtered } else { Merit::Linked };
            lookups(input, conditions, unfilled).map(|(_, value)| of_value(value)).min().unwrap_or(Merit::Unlinked)
        }
    }
}

/// The columns of an input that must equal a value that is known before its loop.
fn lookups<'a>(input: &Input, conditions: &'a [Expr], unfilled: &Slots) -> impl Iterator<Item = (usize, &'a Expr)> {
    let lookup = move |(column, value): (&Expr, &'a Expr)| match (column, input) {
        (Expr::Column(slot, place), Input::Source(own, _)) if slot == own && value.slots().is_disjoint(unfilled) => {
            Some((*place, value))
        }
        _ => None,
    };
    conditions.iter().filter_map(move |condition| match condition {
        Expr::Call(function, sides) if function.names == "=" => match &sides[..] {
            [left, right] => lookup((left, right)).or_else(|| lookup((right, left))),
            _ => None,
        },
        _ => None,
    })
}

fn reads(input: &Input) -> Slots {
    let of_steps = |steps: &[Step]| -> Slots {
        let of_conditions = steps.iter().flat_map(|step| &step.conditions).flat_map(Expr::slots);
        steps.iter().flat_map(|step| reads(&step.input)).chain(of_conditions).collect()
    };
    let of_call = |call: &SetCall| match call {
        SetCall::Set(_, arguments) => arguments.iter().flat_map(Expr::slots).collect(),
        SetCall::Single(value) => value.slots(),
    };
    match input {
        Input::Source(_, Source::Table(_) | Source::Recursion(_)) => Slots::new(),
        Input::Source(_, Source::Query(query)) => query.outer.clone(),
        Input::Source(_, Source::Calls(calls)) => calls.iter().flat_map(of_call).collect(),
        Input::Optional(steps) => of_steps(steps),
        Input::Full([left, right], on) => &(&of_steps(left) | &of_steps(right)) | &on.slots(),
    }
}
