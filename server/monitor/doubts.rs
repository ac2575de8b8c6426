//! Why what the view of a rule says cannot be believed: it has not seen all the messages that its verdict depends on.

use std::collections::HashMap;
use std::sync::Arc;

use stipule_engine::Micros;
use stipule_rules::Objective;

use super::Monitor;
use super::figures::Figures;
use super::topic::{Sight, Topic};
use crate::standing::Status;
use crate::time;

pub struct Doubt {
    /// It is about every objective of the contract if none is named.
    pub rule: Option<String>,
    /// The one status that cannot be believed, if the other can.
    pub of: Option<Status>,
    pub reason: String,
    /// Waiting will not end it.
    pub lasts: bool,
}

impl Doubt {
    pub fn is_about(&self, objective: &Objective, status: Status) -> bool {
        let is_own = |rule: &String| *rule == objective.slo || objective.rules.contains(rule);
        self.rule.as_ref().is_none_or(is_own) && self.of.is_none_or(|doubted| doubted == status)
    }
}

impl Monitor {
    pub(super) fn subscription_of(&self, contract: &str) -> Option<&str> {
        Some(self.contracts[*self.places.get(contract)?].figures.loaded.subscription())
    }

    pub(super) fn doubts(&self, figures: &Figures, sights: &HashMap<Arc<str>, Sight>) -> Vec<Doubt> {
        let (loaded, mut doubts) = (&figures.loaded, Vec::new());
        let mut doubt =
            |rule: Option<&String>, of, reason, lasts| doubts.push(Doubt { rule: rule.cloned(), of, reason, lasts });
        for lookback in &self.lookbacks.all {
            for learner in lookback.learners.iter().filter(|learner| learner.contract == loaded.contract.name) {
                let reason = format!("the earlier messages of {} are being read for it", lookback.subscription);
                doubt(learner.rule.as_ref(), None, reason, false);
            }
        }
        for (other, rule) in &loaded.references {
            let Some(subscription) = self.subscription_of(other) else { continue };
            let own = sights.get(loaded.subscription()).and_then(|sight| sight.frontier);
            let is_abreast = |sight: &Sight| sight.catching_up && sight.frontier >= own;
            if let Some(why) =
                sights.get(subscription).filter(|sight| !is_abreast(sight)).and_then(|sight| sight.blind.as_ref())
            {
                doubt(Some(rule), None, format!("of {other}: {why}"), false);
            }
            let lacks_keys = figures.memory.counted.get(rule).is_some_and(|counted| counted.lacks_keys);
            if lacks_keys || self.topics.get(subscription).is_some_and(Topic::has_lost_messages) {
                let reason = format!("retention has removed messages of {other}, which may have held these keys");
                doubt(Some(rule), Some(Status::Breached), reason, true);
            }
        }
        let Some(topic) = self.topics.get(loaded.subscription()).filter(|_| self.setting.live) else { return doubts };
        let frontier = topic.frontier.unwrap_or(Micros::MIN);
        for (rule, counted) in &figures.memory.counted {
            if let Some((_, why)) = counted.in_doubt.as_ref().filter(|(until, _)| frontier < *until) {
                doubt(Some(rule), Some(Status::Ok), why.clone(), false);
            }
            let Some(length) = counted.looks_back else { continue };
            let seen = counted.whole_from.max(topic.gap_until()).map(|from| frontier.saturating_sub(from).max(0));
            if let Some(seen) = seen.filter(|seen| *seen < length) {
                let (needed, seen) = (time::span(length), time::span(seen));
                doubt(
                    Some(rule),
                    Some(Status::Ok),
                    format!("it needs {needed} of messages, and Kafka had {seen}"),
                    false,
                );
            }
        }
        doubts
    }
}
