//! Why the result of a rule cannot be trusted: it has not seen all the messages that the result depends on.

use stipule_rules::Objective;

use crate::status::Status;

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
    /// It lacks the event times of some messages, so a breach may be none.
    Events,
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
            Lack::Keys | Lack::Events => status == Status::Breached,
            Lack::Judgements | Lack::Past => status == Status::Ok,
        };
        is_doubted && self.rule.as_ref().is_none_or(is_own)
    }
}
