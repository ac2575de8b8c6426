//! What the catalog describes.

use serde::{Deserialize, Serialize};

use crate::types::Type;

/// A database as one session sees it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Database {
    /// Also the name of the role that owns everything.
    pub name: String,
    pub user: String,
    /// The time, and when the server started, as PostgreSQL prints them.
    pub now: String,
    pub started_at: String,
    /// Each name with its value. `version()` reads `server_version`.
    pub settings: Vec<(String, String)>,
    /// All of them, in the order of the search path.
    pub schemas: Vec<String>,
    pub relations: Vec<Relation>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Relation {
    pub schema: String,
    pub name: String,
    pub kind: RelationKind,
    pub comment: Option<String>,
    /// The query of a view.
    pub sql: Option<String>,
    pub row_count: usize,
    pub size_bytes: usize,
    pub columns: Vec<Column>,
}

impl Relation {
    /// What `pg_get_viewdef` gives. Clients take NULL to mean that there is no such view.
    pub(crate) fn definition(&self) -> Option<&str> {
        (self.kind == RelationKind::View).then(|| self.sql.as_deref().unwrap_or("-- built in"))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RelationKind {
    Table,
    View,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    pub kind: Type,
    /// PostgreSQL's `atttypmod`, which is -1 for a type without one.
    pub modifier: i32,
    pub is_nullable: bool,
    pub comment: Option<String>,
}
