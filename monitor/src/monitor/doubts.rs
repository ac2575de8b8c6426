//! Finds the doubts about a contract's rules, from what is known of its topic and of those that it refers to.

use std::collections::HashMap;
use std::sync::Arc;

use stipule_decode::Micros;

use super::Monitor;
use crate::contracts::counts::ContractCounts;
use crate::objectives::doubt::{Doubt, Lack};
use crate::objectives::source::{SourceHealth, TopicTracker};
use crate::time;

impl Monitor {
    pub(super) fn subscription_of(&self, contract: &str) -> Option<&str> {
        Some(self.contracts[*self.places.get(contract)?].counts.loaded.subscription())
    }

    pub(super) fn doubts(&self, counts: &ContractCounts, healths: &HashMap<Arc<str>, SourceHealth>) -> Vec<Doubt> {
        let loaded = &counts.loaded;
        let mut doubts = Vec::new();
        let mut doubt = |rule: Option<&String>, lack, reason| doubts.push(Doubt { rule: rule.cloned(), lack, reason });
        for (other, rule) in &loaded.references {
            let Some(subscription) = self.subscription_of(other) else { continue };
            let own = healths.get(loaded.subscription()).and_then(|health| health.frontier);
            let is_abreast = |health: &SourceHealth| health.catching_up && health.frontier >= own;
            if let Some(why) =
                healths.get(subscription).filter(|health| !is_abreast(health)).and_then(|health| health.blind.as_ref())
            {
                doubt(Some(rule), Lack::Input, format!("of {other}: {why}"));
            }
            let lacks_keys = counts.memory.counted.get(rule).is_some_and(|counted| counted.lacks_keys);
            if lacks_keys || self.topics.get(subscription).is_some_and(TopicTracker::has_lost_messages) {
                let reason = format!("retention has removed messages of {other}, which may have contained these keys");
                doubt(Some(rule), Lack::Keys, reason);
            }
        }
        let Some(topic) = self.topics.get(loaded.subscription()).filter(|_| self.run.live) else { return doubts };
        let frontier = topic.frontier.unwrap_or(Micros::MIN);
        let shortfall = |from: Option<Micros>, length: Micros| {
            let seen = Some(frontier.saturating_sub(from?).max(0)).filter(|seen| *seen < length)?;
            Some(format!("it needs {} of messages, and has seen {}", time::span(length), time::span(seen)))
        };
        for (rule, counted) in &counts.memory.counted {
            if let Some((_, why)) = counted.in_doubt.as_ref().filter(|(until, _)| frontier < *until) {
                doubt(Some(rule), Lack::Judgements, why.clone());
            }
        }
        for (rule, counted) in &counts.memory.counted {
            let whole_from = counted.whole_from.max(topic.gap_until());
            if let Some(reason) = counted.looks_back.and_then(|length| shortfall(whole_from, length)) {
                doubt(Some(rule), Lack::Past, reason);
            }
        }
        if let Some(reason) = shortfall(counts.memory.window_from, time::micros(loaded.contract.window())) {
            for share in loaded.tallies.iter().filter(|tally| tally.is_share) {
                doubt(Some(&share.id), Lack::Past, reason.clone());
            }
        }
        doubts
    }
}
