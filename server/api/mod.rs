//! The ways into a running server: HTTP, with the console, and the Postgres protocol.

pub mod http;
mod postgres;

use std::sync::Arc;

use crate::service::{Listeners, Service};

/// Call it within a tokio runtime.
pub fn serve(service: &Arc<Service>, listeners: Listeners) {
    if let Some(listener) = listeners.postgres {
        tokio::spawn(postgres::serve(listener, service.clone()));
    }
    tokio::spawn(http::serve(listeners.http, service.clone()));
}
