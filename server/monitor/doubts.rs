//! Why what the view of a rule says cannot be believed: it has not seen all the messages that its verdict depends on.

use std::collections::HashMap;
use std::sync::Arc;

use stipule_decode::Micros;
use stipule_rules::Objective;

use super::Monitor;
use super::contract_counts::ContractCounts;
use super::topic::{SourceHealth, Topic};
use crate::status::standing::Status;
use crate::time;

pub struct Doubt {
    /// It is about every objective of the contract if none is named.
    pub rule: Option<String>,
    pub lack: Lack,
    pub reason: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Lack {
    /// Neither status can be believed yet.
    Input,
    /// A breach may be none, and waiting will not tell.
    Keys,
    /// It has forgotten or not judged messages of its window, so only a breach can be believed.
    Judgements,
    /// The same, because of messages from before it began.
    Past,
}

impl Doubt {
    pub fn is_about(&self, objective: &Objective, status: Status) -> bool {
        let is_own = |rule: &String| *rule == objective.slo || objective.rules.contains(rule);
        let is_doubted = match self.lack {
            Lack::Input => true,
            Lack::Keys => status == Status::Breached,
            Lack::Judgements | Lack::Past => status == Status::Ok,
        };
        is_doubted && self.rule.as_ref().is_none_or(is_own)
    }
}

impl Monitor {
    pub(super) fn subscription_of(&self, contract: &str) -> Option<&str> {
        Some(self.contracts[*self.places.get(contract)?].contract_counts.loaded.subscription())
    }

    pub(super) fn doubts(
        &self,
        contract_counts: &ContractCounts,
        healths: &HashMap<Arc<str>, SourceHealth>,
    ) -> Vec<Doubt> {
        let loaded = &contract_counts.loaded;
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
            let lacks_keys = contract_counts.memory.counted.get(rule).is_some_and(|counted| counted.lacks_keys);
            if lacks_keys || self.topics.get(subscription).is_some_and(Topic::has_lost_messages) {
                let reason = format!("retention has removed messages of {other}, which may have held these keys");
                doubt(Some(rule), Lack::Keys, reason);
            }
        }
        let Some(topic) = self.topics.get(loaded.subscription()).filter(|_| self.setting.live) else { return doubts };
        let frontier = topic.frontier.unwrap_or(Micros::MIN);
        let shortfall = |from: Option<Micros>, length: Micros| {
            let seen = Some(frontier.saturating_sub(from?).max(0)).filter(|seen| *seen < length)?;
            Some(format!("it needs {} of messages, and has seen {}", time::span(length), time::span(seen)))
        };
        for (rule, counted) in &contract_counts.memory.counted {
            if let Some((_, why)) = counted.in_doubt.as_ref().filter(|(until, _)| frontier < *until) {
                doubt(Some(rule), Lack::Judgements, why.clone());
            }
        }
        for (rule, counted) in &contract_counts.memory.counted {
            let whole_from = counted.whole_from.max(topic.gap_until());
            if let Some(reason) = counted.looks_back.and_then(|length| shortfall(whole_from, length)) {
                doubt(Some(rule), Lack::Past, reason);
            }
        }
        if let Some(reason) = shortfall(contract_counts.memory.window_from, time::micros(loaded.contract.window())) {
            for share in loaded.tallies.iter().filter(|tally| tally.is_share) {
                doubt(Some(&share.id), Lack::Past, reason.clone());
            }
        }
        doubts
    }
}
