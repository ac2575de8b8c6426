//! Changes to when an objective is judged, wherever its keys stand.

use std::collections::BTreeMap;

use super::change::{ChangeKind, Changes, Effect};
use crate::{Alerting, Contract, Schedule};

/// Whether both versions have the objective. One that comes or goes is a change of its own.
fn is_in_both(old: &Contract, new: &Contract, slo: &str) -> bool {
    let traces = |contract: &Contract| {
        let field = slo.rsplit_once('.').and_then(|(path, kind)| Some((contract.field(path)?, kind)));
        let constraint = field.map(|(field, kind)| match kind {
            "unique" => field.unique.is_some(),
            "references" => field.references.is_some(),
            _ => field.constraints().any(|own| <&str>::from(own) == kind),
        });
        (contract.own_keys().contains_key(slo), constraint)
    };
    traces(old) == traces(new)
}

pub(super) fn compare(old: &Contract, new: &Contract, changes: &mut Changes) {
    let effect = (old.timezone() != new.timezone()).then_some(Effect::Adds);
    let about = &mut changes.about("sla.timezone", &new.place);
    about.moved(ChangeKind::ServiceLevel, effect, "it", Some(old.timezone()), Some(new.timezone()));

    let mut pairs = BTreeMap::<_, [Alerting; 2]>::new();
    for (side, contract) in [old, new].into_iter().enumerate() {
        for (slo, keys) in contract.objective_keys() {
            pairs.entry(slo).or_default()[side] = keys;
        }
    }
    let differ = |[before, after]: &[Alerting; 2]| {
        before.schedule(old.timezone()) != after.schedule(new.timezone()) || before.min_rows != after.min_rows
    };
    for (slo, [before, after]) in pairs.iter().filter(|(slo, pair)| differ(pair) && is_in_both(old, new, slo)) {
        let about = &mut changes.about(slo, &new.place);
        // With `min_rows: 1` every window is judged, which is more than by default.
        let is_higher = after.min_rows.unwrap_or(2) > before.min_rows.unwrap_or(2);
        let effect = if is_higher { Effect::Withdraws } else { Effect::Adds };
        let effect = (before.min_rows != after.min_rows).then_some(effect);
        about.moved(ChangeKind::ServiceLevel, effect, "min_rows", before.min_rows, after.min_rows);

        let before = before.schedule(old.timezone());
        let after = after.schedule(new.timezone());
        let always = |other: &Option<Schedule>| Schedule {
            zone: other.as_ref().map_or(chrono_tz::UTC, |other| other.zone),
            ..Schedule::ALWAYS
        };
        let earlier = before.clone().unwrap_or_else(|| always(&after));
        let later = after.clone().unwrap_or_else(|| always(&before));
        if later.lacks_part_of(&earlier) {
            let message = format!("the schedule narrowed from {earlier} to {later}");
            about.add(ChangeKind::ServiceLevel, Effect::Withdraws, message);
        } else if earlier.lacks_part_of(&later) {
            about.add(
                ChangeKind::ServiceLevel,
                Effect::Adds,
                format!("the schedule widened from {earlier} to {later}"),
            );
        } else {
            about.described("the wording of the schedule", &before, &after);
        }
    }
}
