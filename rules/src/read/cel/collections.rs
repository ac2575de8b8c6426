//! Records, lists and maps.

use std::rc::Rc;

use super::column::{Absent, Column, Slot};
use super::error::{Translated, Untranslatable};
use super::operators::{Comparison, allow_null};
use super::scalar::{Constant, IfNull, Kind, Scalar};
use super::value::{Stored, Value, no_operation};
use crate::sql::{Sql, sql};

/// The items of a stored list, or the keys or values of a stored map.
#[derive(Clone)]
pub(super) struct Items {
    pub list: Sql,
    pub slot: Rc<Slot>,
    if_null: IfNull,
    /// What SQL calls one of them.
    pub name: Sql,
}

impl Items {
    /// The items of a list, or the keys of a map. `level` tells the names of nested items apart.
    pub fn of(stored: &Stored, if_null: IfNull, level: usize) -> Option<Self> {
        let (list, slot) = match &stored.column {
            Column::List(item) => (stored.sql.clone(), item.clone()),
            Column::Map(key, _) => {
                let slot = Slot { absent: Absent::Impossible, ..Slot::item(Column::Key(*key)) };
                (sql!("map_keys({})", stored.sql), slot.into())
            }
            _ => return None,
        };
        Some(Self { list, slot, if_null, name: sql!("_item{}", Sql::number(level)) })
    }

    /// The items of a list, or the values of a map.
    pub fn values_of(stored: &Stored, level: usize) -> Option<Self> {
        let items = Self::of(stored, IfNull::Never, level)?;
        Some(match &stored.column {
            Column::Map(_, value) => Self { list: sql!("map_values({})", stored.sql), slot: value.clone(), ..items },
            _ => items,
        })
    }

    pub fn item(&self) -> Stored {
        Stored::computed(self.name.clone(), &self.slot.column)
    }

    fn any(&self, condition: &Sql) -> Sql {
        sql!("array_any_match({}, {} -> ({}))", self.list, self.name, condition)
    }

    /// As in CEL, an error for one item counts only if the condition holds for no other.
    pub fn exists(&self, condition: &Value) -> Translated<Value> {
        let condition = condition.condition()?;
        let any = self.any(&condition.sql);
        Ok(match self.if_null {
            IfNull::Never => Scalar::of(Kind::Bool, sql!("({} IS NOT NULL AND {})", self.list, any), &[&condition]),
            _ => Scalar::fallible(Kind::Bool, any),
        }
        .into())
    }

    /// A list that is made of these items, which is an error if `step` is for any of them.
    fn derived(&self, list: Sql, slot: Rc<Slot>, step: &Scalar) -> Value {
        let column = Column::List(slot);
        if step.if_null == IfNull::Never {
            let if_null = if self.if_null == IfNull::Never { IfNull::Never } else { IfNull::Error };
            return Value::Stored(Stored::computed(list, &column), if_null);
        }
        let mut arms = sql!("WHEN NOT {} THEN {}", self.any(&sql!("{} IS NULL", step.sql)), list);
        if self.if_null == IfNull::Never {
            arms = sql!("WHEN {} IS NULL THEN make_array() {}", self.list, arms);
        }
        Value::Stored(Stored::computed(sql!("CASE {} END", arms), &column), IfNull::Error)
    }

    pub fn filter(&self, condition: &Value) -> Translated<Value> {
        let condition = condition.condition()?;
        let kept = sql!("array_filter({}, {} -> ({}))", self.list, self.name, condition.sql);
        Ok(self.derived(kept, self.slot.clone(), &condition))
    }

    pub fn map(&self, result: &Value) -> Translated<Value> {
        let mut result = result.scalar("map")?;
        let mut slot = Slot { absent: Absent::Impossible, ..Slot::item(Column::Computed(result.kind)) };
        if result.if_null == IfNull::Null {
            slot.absent = Absent::Null;
            result.if_null = IfNull::Never;
        }
        let mapped = sql!("array_transform({}, {} -> ({}))", self.list, self.name, result.sql);
        Ok(self.derived(mapped, slot.into(), &result))
    }
}

impl Stored {
    /// CEL's `has()`.
    pub fn is_set(&self, absent: &Absent) -> Translated<Value> {
        match absent {
            Absent::Zero => self.read(absent)?.is_zero()?.not(),
            Absent::NullOrUnset => Err(Untranslatable::Feature("`has` on a field that may be null")),
            _ => Ok(self.is_not_null()),
        }
    }
}

/// What an item reads as where it may not be there at all.
fn sought(slot: &Slot, sql: Sql) -> Translated<Value> {
    let absent = if matches!(slot.absent, Absent::Null | Absent::NullOrUnset) { Absent::Null } else { Absent::Error };
    Stored::computed(sql, &slot.column).read(&absent)
}

fn count(list: &Sql) -> Sql {
    sql!("CAST(coalesce(array_length({}), 0) AS BIGINT)", list)
}

impl Value {
    /// Whether it is zero, false or empty.
    pub fn is_zero(&self) -> Translated<Self> {
        match self.kind() {
            Some(kind) => self.equals_single(&kind.zero().into()),
            None => self.size()?.equals_single(&Constant::Int(0).into()),
        }
    }

    pub fn equals(&self, other: &Self) -> Translated<Self> {
        let ((Self::List(items), list) | (list, Self::List(items))) = (self, other) else {
            return self.equals_single(other);
        };
        if !list.is_list() {
            return self.equals_single(other);
        }
        let is_as_long = list.size()?.equals_single(&Constant::Int(items.len() as i64).into());
        let is_equal = |(item, index): (&Self, i64)| list.index(&Constant::Int(index).into())?.equals(item);
        Self::connect(false, [is_as_long].into_iter().chain(items.iter().zip(0..).map(is_equal)))
    }

    /// `self.name`, or `has(self.name)`.
    pub(super) fn select(&self, name: &str, is_test: bool) -> Translated<Self> {
        let Self::Stored(record @ Stored { column: Column::Record(members), .. }, if_null) = self else {
            return if is_test { self.has_key(&name.into()) } else { self.index(&name.into()) };
        };
        let member = members.iter().find(|member| member.name == name);
        let member = member.ok_or_else(|| Untranslatable::UnknownName(name.to_owned()))?;
        let stored = record.member(member);
        let value = if is_test { stored.is_set(&member.slot.absent) } else { stored.read(&member.slot.absent) }?;
        // A record that is not there has no defaults to give.
        Ok(match value {
            Self::Scalar(own) if *if_null != IfNull::Never && own.if_null == IfNull::Never => {
                Scalar::fallible(own.kind, sql!("CASE WHEN {} IS NOT NULL THEN {} END", record.sql, own.sql)).into()
            }
            other => other,
        })
    }

    /// Whether at most one of a record's fields is set, or exactly one.
    pub fn has_one_of(&self, names: &[String], is_required: bool) -> Translated<Self> {
        let counted = |name: &String| Ok(sql!("CAST({} AS INT)", self.select(name, true)?.condition()?.sql));
        let counts = names.iter().map(counted).chain([Ok(sql!("0"))]).collect::<Translated<Vec<_>>>()?;
        let comparison = if is_required { sql!("=") } else { sql!("<=") };
        Ok(Scalar::of(Kind::Bool, sql!("({} {} 1)", Sql::join(" + ", counts), comparison), &[]).into())
    }

    pub(super) fn index(&self, index: &Self) -> Translated<Self> {
        let refusal = || no_operation("[]", [self, index]);
        match (self, index) {
            (Self::List(items), Self::Constant(known)) => {
                let item = known.whole().and_then(|index| items.get(usize::try_from(index).ok()?));
                item.cloned().ok_or_else(refusal)
            }
            (Self::Map(entries), Self::Constant(key)) => {
                let entry = entries.iter().find(|(own, _)| own == key);
                let name = index.as_text().map_or_else(|| key.to_string(), str::to_owned);
                entry.map(|(_, value)| value.clone()).ok_or(Untranslatable::UnknownName(name))
            }
            (Self::Stored(stored, _), _) => match (&stored.column, index.kind(), index.as_text()) {
                (Column::Record(_), _, Some(name)) => self.select(name, false),
                (Column::List(item), Some(Kind::Int | Kind::Uint), _) => {
                    // SQL counts from 1, and from the end if the number is negative.
                    let place = index.scalar("[]")?.sql;
                    let place =
                        sql!("CASE WHEN {0} BETWEEN 0 AND 2147483647 THEN CAST({0} AS BIGINT) + 1 ELSE 0 END", place);
                    sought(item, sql!("array_element({}, {})", stored.sql, place))
                }
                (Column::Map(kind, value), ..) => {
                    let key = index.as_key(*kind).ok_or_else(refusal)?;
                    sought(value, sql!("array_element(map_extract({}, {}), 1)", stored.sql, key.sql))
                }
                _ => Err(refusal()),
            },
            _ => Err(refusal()),
        }
    }

    /// As a stored map has it.
    fn as_key(&self, kind: Kind) -> Option<Scalar> {
        let is_whole = |kind| matches!(kind, Kind::Int | Kind::Uint);
        let own = self.scalar("key").ok().filter(|own| own.kind == kind || is_whole(own.kind) && is_whole(kind))?;
        Some(Scalar::of(Kind::String, sql!("CAST({} AS TEXT)", own.sql), &[&own]))
    }

    fn has_key(&self, key: &Self) -> Translated<Self> {
        match self {
            Self::Map(entries) => {
                Self::List(entries.iter().map(|(key, _)| key.clone().into()).collect()).contains(key, 0)
            }
            Self::Stored(stored @ Stored { column: Column::Map(kind, _), .. }, if_null) => {
                let key = key.as_key(*kind).ok_or_else(|| no_operation("in", [key, self]))?;
                let found = sql!("array_has(map_keys({}), {})", stored.sql, key.sql);
                Ok(match if_null {
                    IfNull::Never => {
                        Scalar::of(Kind::Bool, sql!("({} IS NOT NULL AND {})", stored.sql, found), &[&key])
                    }
                    _ => Scalar::fallible(Kind::Bool, found),
                }
                .into())
            }
            _ => Err(no_operation("in", [key, self])),
        }
    }

    /// `wanted in self`.
    pub(super) fn contains(&self, wanted: &Self, level: usize) -> Translated<Self> {
        match self {
            Self::List(items) => wanted.among(items),
            Self::Stored(stored @ Stored { column: Column::List(_), .. }, if_null) => {
                let items = Items::of(stored, *if_null, level).ok_or_else(|| no_operation("in", [wanted, self]))?;
                items.exists(&items.item().read(&items.slot.absent)?.equals(wanted)?)
            }
            _ => self.has_key(wanted),
        }
    }

    fn among(&self, items: &[Self]) -> Translated<Self> {
        let is_like = |item: &Self| matches!(item, Self::Constant(_)) && item.kind() == self.kind();
        match self {
            Self::Scalar(own) if own.kind != Kind::Double && !items.is_empty() && items.iter().all(is_like) => {
                let items = items.iter().map(|item| item.scalar("in")).collect::<Translated<Vec<_>>>()?;
                let list = Sql::join(", ", items.iter().map(|item| item.sql.clone()));
                let found = Scalar::of(Kind::Bool, sql!("({} IN ({}))", own.sql, list), &[own]);
                Ok(allow_null(found, own, &items[0]).into())
            }
            _ => Self::connect(true, items.iter().map(|item| self.equals(item))),
        }
    }

    pub(super) fn size(&self) -> Translated<Self> {
        let known = |size: usize| Ok(Constant::Int(size as i64).into());
        let scalar = match self {
            Self::Constant(Constant::String(text)) => return known(text.chars().count()),
            Self::Constant(Constant::Bytes(bytes)) => return known(bytes.len()),
            Self::List(items) => return known(items.len()),
            Self::Map(entries) => return known(entries.len()),
            Self::Scalar(own) if own.kind == Kind::String => {
                Scalar::of(Kind::Int, sql!("character_length({})", own.sql), &[own])
            }
            Self::Scalar(own) if own.kind == Kind::Bytes => {
                Scalar::of(Kind::Int, sql!("(octet_length({}) / 2)", own.sql), &[own])
            }
            Self::Stored(stored, if_null) if let Some(items) = Items::of(stored, *if_null, 0) => match if_null {
                IfNull::Never => Scalar::of(Kind::Int, count(&items.list), &[]),
                _ => Scalar::fallible(
                    Kind::Int,
                    sql!("CASE WHEN {} IS NOT NULL THEN {} END", stored.sql, count(&items.list)),
                ),
            },
            _ => return Err(no_operation("size", [self])),
        };
        Ok(scalar.into())
    }

    /// protovalidate's `unique()`.
    pub(super) fn is_unique(&self, level: usize) -> Translated<Self> {
        let items = match self {
            Self::List(items) => {
                let is_new = |(index, item): (usize, &Self)| item.among(&items[..index])?.not();
                return Self::connect(false, items.iter().enumerate().map(is_new));
            }
            Self::Stored(stored @ Stored { column: Column::List(_), .. }, if_null) => {
                Items::of(stored, *if_null, level)
            }
            _ => None,
        };
        let items = items.ok_or_else(|| no_operation("unique", [self]))?;
        let item = items.item().read(&Absent::Impossible)?.scalar("unique")?;
        // No NaN is equal to another.
        let list = match item.kind {
            Kind::Double => sql!("array_filter({0}, {1} -> (NOT isnan({1})))", items.list, items.name),
            _ => items.list.clone(),
        };
        let of = |list| Self::Stored(Stored::computed(list, &Column::List(items.slot.clone())), items.if_null).size();
        of(sql!("array_distinct({})", list))?.compare(Comparison::Equal, &of(list)?)
    }
}
