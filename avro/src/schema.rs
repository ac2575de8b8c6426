//! The types of a schema, each with the node `N` that it was read from.

pub struct Schema<N> {
    pub root: Type<N>,
    pub named: Vec<Named<N>>,
}

pub enum Type<N> {
    /// The node may give it a logical type.
    Primitive(&'static str, N),
    Array(Box<Self>),
    Map(Box<Self>),
    Union(Vec<Self>),
    /// An index into the named types, so that a type can hold itself.
    Named(usize),
}

pub struct Named<N> {
    pub full_name: String,
    pub shape: Shape<N>,
    pub node: N,
}

pub enum Shape<N> {
    Record(Vec<Member<N>>),
    Enum(Vec<String>),
    Fixed(u64),
}

/// A field of a record.
pub struct Member<N> {
    pub name: String,
    pub kind: Type<N>,
    pub node: N,
}

impl<N> Named<N> {
    pub fn name(&self) -> &str {
        self.full_name.rsplit('.').next().unwrap_or_default()
    }

    pub fn namespace(&self) -> &str {
        self.full_name.rsplit_once('.').map_or("", |(namespace, _)| namespace)
    }
}
