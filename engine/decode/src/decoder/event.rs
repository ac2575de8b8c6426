//! What a message of Debezium says: a change event, or a row that was unwrapped from one.

use std::borrow::Cow;

use crate::format::Refusal;
use crate::format::binary::Member;
use crate::frame::opener::Body;
use crate::{Limits, scan};

/// The value of a field of a message in any format.
pub(super) enum Part<'b> {
    Text(Cow<'b, [u8]>),
    Record(Body<'b>),
}

impl Part<'_> {
    fn text(&self) -> Option<&[u8]> {
        if let Self::Text(text) = self { Some(text) } else { None }
    }
}

fn part<'b, M>(member: Option<Member<'b, M>>, body: fn(M) -> Body<'b>) -> Option<Part<'b>> {
    member.map(|member| match member {
        Member::Text(text) => Part::Text(text.into()),
        Member::Other(message) => Part::Record(body(message)),
    })
}

/// The fields that have these names and are not null. JSON has been checked.
pub(super) fn parts<'b, const N: usize>(
    body: Body<'b>,
    names: [&str; N],
    limits: &Limits,
) -> Result<[Option<Part<'b>>; N], Refusal> {
    let found = match body {
        Body::Avro(message) => {
            message.members(names, limits.nesting_depth).map(|found| found.map(|member| part(member, Body::Avro)))
        }
        Body::Protobuf(message) => message.members(names).map(|found| found.map(|member| part(member, Body::Protobuf))),
        Body::Json(json) => Ok(scan::members(json, names).map(|value| match value? {
            b"null" => None,
            text @ [b'"', ..] => Some(Part::Text(scan::text(text))),
            other @ [b'{' | b'[', ..] => Some(Part::Record(Body::Json(other))),
            other => Some(Part::Text(other.into())),
        })),
        Body::Cells(_) => Ok([const { None }; N]),
    };
    found.map_err(|fault| body.explain(fault))
}

/// What a message does to its table.
pub(super) enum Action<'b> {
    Upsert {
        before: Option<Part<'b>>,
        after: Part<'b>,
    },
    /// Without the row, the message's key says which.
    Delete(Option<Part<'b>>),
    Truncate,
    /// An update in MongoDB, with the document that the connector has looked up.
    UpdateDocument {
        before: Option<Part<'b>>,
        after: Part<'b>,
    },
    /// One that only describes what has changed.
    UpdateWithoutRow,
}

/// `operation` counts if the event has no `op` of its own.
pub(super) fn of_event<'b>(body: Body<'b>, operation: Option<&[u8]>, limits: &Limits) -> Result<Action<'b>, Refusal> {
    let [before, after, op, update] = parts(body, ["before", "after", "op", "updateDescription"], limits)?;
    let refusal = |text: &str| Err(Refusal::Bad(text.to_owned()));
    match (op.as_ref().and_then(Part::text).or(operation), after) {
        (Some(b"t"), _) => Ok(Action::Truncate),
        (Some(b"d"), _) => Ok(Action::Delete(before)),
        (Some(b"u"), Some(after @ Part::Text(_))) => Ok(Action::UpdateDocument { before, after }),
        (_, Some(after)) => Ok(Action::Upsert { before, after }),
        (Some(b"u"), None) if update.is_some() => Ok(Action::UpdateWithoutRow),
        (None, None) if before.is_some() => Ok(Action::Delete(before)),
        (Some(_), None) => refusal("the change event is no delete, but has no `after`"),
        (None, None) => refusal(
            "the message is no Debezium change event; for rows that are already unwrapped, use `envelope: debezium_unwrapped`",
        ),
    }
}

pub(super) fn of_unwrapped<'b>(body: Body<'b>, limits: &Limits) -> Result<Action<'b>, Refusal> {
    let [deleted, op] = parts(body, ["__deleted", "__op"], limits)?;
    Ok(match (deleted.as_ref().and_then(Part::text), op.as_ref().and_then(Part::text)) {
        (_, Some(b"t")) => Action::Truncate,
        (Some(b"true"), _) | (_, Some(b"d")) => Action::Delete(Some(Part::Record(body))),
        _ => Action::Upsert { before: None, after: Part::Record(body) },
    })
}
