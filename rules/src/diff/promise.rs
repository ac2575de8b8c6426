//! Changes to all that is not a field: the source, the key, rules, service levels, views and catalog facts.

use std::collections::HashSet;
use std::time::Duration;

use sqlparser::dialect::GenericDialect;
use sqlparser::tokenizer::{Token, Tokenizer};

use super::change::{About, Changes, Effect, Kind};
use super::{constraint, format};
use crate::{Alerting, Contract, Freshness, Origin, Place, Rule, RuleKind, Share, Stated, Volume, describe_duration};

pub(super) fn compare(old: &Contract, new: &Contract, changes: &mut Changes) {
    compare_source(old, new, changes);
    compare_rules(old, new, changes);
    compare_levels(old, new, changes);
    compare_overrides(old, new, changes);
    compare_lists(old, new, changes);
    let about = &mut changes.about("contract", &new.place);
    for (key, before, after) in [
        ("the description", &old.description, &new.description),
        ("the domain", &old.domain, &new.domain),
        ("the owner", &old.owner, &new.owner),
        ("oncall", &old.oncall, &new.oncall),
        ("the runbook", &old.runbook, &new.runbook),
    ] {
        about.described(key, before, after);
    }
    about.described("the examples", &old.examples, &new.examples);
    constraint::compare_facts(&old.facts, &new.facts, about);
    let (before, after) = (&old.source, &new.source);
    let versioning = before.version_from != after.version_from || before.schema_ids != after.schema_ids;
    for (key, differs) in [
        ("the mode", old.mode != new.mode),
        ("the compatibility", old.compatibility != new.compatibility),
        ("the deprecation policy", old.deprecation != new.deprecation),
        ("deprecation_started_at", old.deprecation_started_at != new.deprecation_started_at),
        ("how a message names its version", versioning),
        ("the brokers", before.brokers != after.brokers),
    ] {
        about.moved(Kind::Other, differs.then_some(Effect::Adds), key, None, None);
    }
}

fn compare_source(old: &Contract, new: &Contract, changes: &mut Changes) {
    let word = |value: &dyn std::fmt::Debug| format!("{value:?}").to_lowercase();
    let key = |contract: &Contract| {
        let mut fields = contract.primary_key.clone();
        fields.sort();
        (!fields.is_empty()).then(|| format!("({})", fields.join(", ")))
    };
    let valid_topic = |contract: &Contract| contract.quarantine.as_ref().and_then(|topics| topics.valid.clone());
    let (before, after) = (&old.source, &new.source);
    let formats = (before.format.map(|one| word(&one)), after.format.map(|one| word(&one)));
    let envelopes = (Some(word(&before.envelope)), Some(word(&after.envelope)));
    // Each with the effect of stating it where it was not.
    for (subject, name, kind, added, (before, after)) in [
        ("source", "the format", Kind::Type, Effect::Narrows, formats),
        ("source", "the envelope", Kind::Type, Effect::Replaces, envelopes),
        ("source", "the event time", Kind::Other, Effect::Adds, (before.event_time.clone(), after.event_time.clone())),
        ("primary_key", "the key", Kind::Key, Effect::Narrows, (key(old), key(new))),
        ("quarantine", "the topic of valid messages", Kind::Other, Effect::Adds, (valid_topic(old), valid_topic(new))),
    ] {
        let effect = Effect::of_unordered(before.as_ref(), after.as_ref()).map(|effect| match effect {
            Effect::Narrows => added,
            Effect::Widens => Effect::Withdraws,
            effect => effect,
        });
        changes.about(subject, &new.place).moved(kind, effect, name, before, after);
    }
}

/// SQL without its spacing, comments and the letter case of its keywords.
fn tokens(sql: &str) -> Vec<String> {
    let Ok(tokens) = Tokenizer::new(&GenericDialect, sql).tokenize() else { return vec![sql.to_owned()] };
    let words = tokens.into_iter().filter_map(|token| match token {
        Token::Whitespace(_) | Token::SemiColon => None,
        Token::Word(word) if word.quote_style.is_none() => Some(word.value.to_lowercase()),
        token => Some(token.to_string()),
    });
    words.collect()
}

fn tidied(kind: &RuleKind) -> RuleKind {
    let mut kind = kind.clone();
    let texts = match &mut kind {
        RuleKind::Check { check, filter, .. } => [Some(check), filter.as_mut()],
        RuleKind::Query { query, .. } => [Some(query), None],
        _ => [None, None],
    };
    texts.into_iter().flatten().for_each(|sql| *sql = tokens(sql).join(" "));
    kind
}

fn compare_rules(old: &Contract, new: &Contract, changes: &mut Changes) {
    // The format's own comparison sees the whole schema, of which that rule is a part.
    let has_own_rules = matches!((&old.origin, &new.origin), (Origin::JsonSchema(_), Origin::JsonSchema(_)));
    let counts = |rule: &&Rule| !(has_own_rules && rule.name == crate::read::json_schema::RULE);
    let mut unpaired: Vec<_> = new.rules.iter().filter(counts).map(|rule| (rule, tidied(&rule.kind))).collect();
    let mut take = |wanted: &dyn Fn(&Rule, &RuleKind) -> bool| {
        unpaired.iter().position(|(rule, kind)| wanted(rule, kind)).map(|index| unpaired.remove(index).0)
    };
    // What a rule checks comes before its name, since `accuracy_2` becomes `accuracy_1` when that is removed.
    let same = old.rules.iter().filter(counts).map(|rule| {
        let tidy = tidied(&rule.kind);
        (rule, take(&|other, kind| other.name == rule.name && *kind == tidy).or_else(|| take(&|_, kind| *kind == tidy)))
    });
    for (rule, twin) in same.collect::<Vec<_>>() {
        let Some(kept) = twin.or_else(|| take(&|other, _| other.name == rule.name)) else {
            changes.about(&rule.name, &new.place).add(Kind::Constraint, Effect::Widens, "the rule was removed");
            continue;
        };
        let about = &mut changes.about(&rule.name, &kept.place);
        if twin.is_none() {
            compare_rule(&rule.kind, &kept.kind, about);
        } else if rule.name != kept.name {
            about.add(Kind::Other, Effect::Describes, format!("the rule is now named {}", kept.name));
        }
        about.described("the description", &rule.description, &kept.description);
        compare_alerting(&rule.alerting, &kept.alerting, Share::ALL, about);
    }
    for (rule, _) in unpaired {
        changes.about(&rule.name, &rule.place).add(Kind::Constraint, Effect::Narrows, "a new rule");
    }
}

fn compare_rule(old: &RuleKind, new: &RuleKind, about: &mut About) {
    let (effect, message) = match (old, new) {
        (RuleKind::JsonSchema { schema: old }, RuleKind::JsonSchema { schema: new }) => {
            (format::json_schema::effect(old, new).unwrap_or(Effect::Describes), "its schema changed".into())
        }
        (RuleKind::Check { check: old, .. }, RuleKind::Check { check: new, .. }) if tokens(old) != tokens(new) => {
            (Effect::Replaces, format!("its check changed from `{}` to `{}`", old.trim(), new.trim()))
        }
        _ => (Effect::Replaces, "what it checks changed".into()),
    };
    about.add(Kind::Constraint, effect, message);
}

fn compare_alerting(old: &Alerting, new: &Alerting, usual: Share, about: &mut About) {
    let (before, after) = (old.threshold.unwrap_or(usual), new.threshold.unwrap_or(usual));
    if before != after {
        level(about, "the threshold", Some(before.to_string()), Some(after.to_string()), after < before);
    }
    let rest = |alerting: &Alerting| Alerting { threshold: None, ..alerting.clone() };
    about.described("how it alerts", &rest(old), &rest(new));
}

/// A promise that is gone is weaker, and a new one is not.
fn level(about: &mut About, name: &str, old: Option<String>, new: Option<String>, weaker: bool) {
    match (old, new) {
        (Some(old), Some(new)) if weaker => {
            about.add(Kind::ServiceLevel, Effect::Withdraws, format!("{name} weakened from {old} to {new}"));
        }
        (old, new) => {
            let effect = (old != new).then_some(if new.is_none() { Effect::Withdraws } else { Effect::Adds });
            about.moved(Kind::ServiceLevel, effect, name, old, new);
        }
    }
}

struct Levels<'a> {
    changes: &'a mut Changes,
    place: &'a Place,
}

impl Levels<'_> {
    fn compare<T>(
        &mut self,
        slo: &str,
        (old, new): (&Option<Stated<T>>, &Option<Stated<T>>),
        shown: impl Fn(&T) -> String,
        weaker: impl Fn(&T, &T) -> bool,
    ) {
        let (old, new) = (old.as_ref(), new.as_ref());
        let about = &mut self.changes.about(slo, new.map_or(self.place, |new| &new.place));
        let is_weaker = old.zip(new).is_some_and(|(old, new)| weaker(&old.level, &new.level));
        level(about, "the promise", old.map(|old| shown(&old.level)), new.map(|new| shown(&new.level)), is_weaker);
        if let Some((old, new)) = old.zip(new) {
            compare_alerting(&old.alerting, &new.alerting, usual_threshold(slo), about);
        }
    }
}

fn usual_threshold(slo: &str) -> Share {
    if slo == "sla.latency" { Share { billionths: 990_000_000 } } else { Share::ALL }
}

fn compare_levels(old: &Contract, new: &Contract, changes: &mut Changes) {
    let (before, after) = (&old.sla, &new.sla);
    let mut levels = Levels { changes, place: &new.place };
    levels.compare("sla.freshness", (&before.freshness, &after.freshness), Freshness::to_string, |old, new| {
        match (old, new) {
            (Freshness::Max(old), Freshness::Max(new)) => new > old,
            (Freshness::By { time, timezone }, Freshness::By { time: new, timezone: zone }) => {
                new > time || zone != timezone
            }
            _ => true,
        }
    });
    let latencies = (&before.latency, &after.latency);
    levels.compare("sla.latency", latencies, |one| describe_duration(one.max), |old, new| new.max > old.max);
    let windowed = |contract: &Contract| {
        let mut volume = contract.sla.volume.clone();
        volume.iter_mut().for_each(|volume| volume.level.per = volume.level.per.or(Some(contract.window())));
        volume
    };
    levels.compare("sla.volume", (&windowed(old), &windowed(new)), Volume::to_string, is_weaker_volume);
    for (slo, shares) in [
        ("sla.completeness", (&before.completeness, &after.completeness)),
        ("sla.uniqueness", (&before.uniqueness, &after.uniqueness)),
        ("sla.validity", (&before.validity, &after.validity)),
    ] {
        levels.compare(slo, shares, Share::to_string, |old, new| new < old);
    }
    let effect = (old.window() != new.window()).then_some(Effect::Adds);
    let (before, after) = (describe_duration(old.window()), describe_duration(new.window()));
    changes.about("sla.window", &new.place).moved(Kind::ServiceLevel, effect, "it", Some(before), Some(after));
}

/// The new promise must hold in each of the old one's windows, however messages fall within its own.
fn is_weaker_volume(old: &Volume, new: &Volume) -> bool {
    let nanos = |per: Option<Duration>| per.unwrap_or_default().as_nanos().max(1);
    let (inside, around) = (nanos(old.per) / nanos(new.per), nanos(old.per).div_ceil(nanos(new.per)));
    old.min.is_some_and(|min| u128::from(new.min.unwrap_or(0)) * inside < min.into())
        || old.max.is_some_and(|max| new.max.is_none_or(|new| u128::from(new) * around > max.into()))
        || old.baseline.is_some_and(|(within, _)| new.baseline.is_none_or(|(new, _)| new > within))
}

fn compare_overrides(old: &Contract, new: &Contract, changes: &mut Changes) {
    let of = |contract: &Contract, slo: &str| {
        contract
            .overrides
            .iter()
            .find(|(id, ..)| id == slo)
            .map(|(_, alerting, _)| alerting.clone())
            .unwrap_or_default()
    };
    let mut seen = HashSet::new();
    let in_new = new.overrides.iter().map(|(slo, _, place)| (slo, place));
    for (slo, place) in in_new.chain(old.overrides.iter().map(|(slo, ..)| (slo, &new.place))) {
        if seen.insert(slo) {
            compare_alerting(&of(old, slo), &of(new, slo), usual_threshold(slo), &mut changes.about(slo, place));
        }
    }
}

fn compare_lists(old: &Contract, new: &Contract, changes: &mut Changes) {
    type Entries<'a> = Vec<(String, String, &'a Place)>;
    fn views(contract: &Contract) -> Entries<'_> {
        contract
            .views
            .iter()
            .map(|one| (format!("view {}", one.name), tokens(&one.sql).join(" "), &one.place))
            .collect()
    }
    fn consumers(contract: &Contract) -> Entries<'_> {
        let content = |one: &crate::Consumer| format!("{:?}", (&one.notify, &one.fields, &one.sql));
        contract.consumers.iter().map(|one| (format!("consumer {}", one.name), content(one), &one.place)).collect()
    }
    fn skipped(contract: &Contract) -> Entries<'_> {
        contract.skipped.iter().map(|one| (one.slo.clone(), one.reason.clone(), &one.place)).collect()
    }
    // Each with the effects of removing, changing and adding one.
    for (before, after, what, kind, [removed, changed, added]) in [
        (views(old), views(new), "the view", Kind::Other, [Effect::Withdraws, Effect::Adds, Effect::Adds]),
        (consumers(old), consumers(new), "the consumer", Kind::Other, [Effect::Describes; 3]),
        (
            skipped(old),
            skipped(new),
            "this promise, which is not enforced,",
            Kind::ServiceLevel,
            [Effect::Withdraws, Effect::Replaces, Effect::Adds],
        ),
    ] {
        for (name, content, _) in &before {
            match after.iter().find(|(other, ..)| other == name) {
                None => changes.about(name, &new.place).add(kind, removed, format!("{what} was removed")),
                Some((_, other, place)) if other != content => {
                    changes.about(name, place).add(kind, changed, format!("{what} changed"));
                }
                Some(_) => {}
            }
        }
        for (name, _, place) in after.iter().filter(|(name, ..)| !before.iter().any(|(other, ..)| other == name)) {
            changes.about(name, place).add(kind, added, format!("{what} is new"));
        }
    }
}
