//! Translates the Common Expression Language to SQL, for protovalidate's rules and Confluent's.
//!
//! An error of CEL, such as a missing key or an overflow, becomes NULL. SQL's `AND` and `OR` then absorb it exactly as
//! CEL's `&&` and `||` do, and a rule whose result is an error is broken. What is known when the contract is read is
//! computed then. What cannot be translated with the same meaning is skipped, with the reason.

mod collections;
mod column;
mod error;
mod formats;
mod functions;
mod operators;
mod re2;
mod scalar;
mod site;
mod translate;
mod value;

pub(super) use column::{Absent, Column, InlineRule, Member, Slot};
pub(super) use error::Translated;
pub(super) use scalar::{Constant, Kind};
pub(super) use site::{RuleWriter, Site};
pub(super) use translate::Translator;
pub(super) use value::Value;
