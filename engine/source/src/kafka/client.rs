//! Makes librdkafka clients from the user's properties, and keeps secrets out of what they say.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::time::Duration;

use parking_lot::Mutex;
use rdkafka::bindings::{rd_kafka_outq_len, rd_kafka_t};
use rdkafka::client::{Client, OAuthToken};
use rdkafka::config::{FromClientConfigAndContext, RDKafkaLogLevel};
use rdkafka::consumer::{BaseConsumer, Consumer as _, ConsumerContext};
use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::producer::{DeliveryResult, Producer as _, ProducerContext, ThreadedProducer};
use rdkafka::{ClientConfig, ClientContext, Message as _};

use super::settings::{KafkaSettings, TokenSource};
use super::token::set_token;
use crate::SourceError;

pub(super) type Consumer = BaseConsumer<Context>;

/// A consumer or a producer.
pub(super) trait KafkaClient: FromClientConfigAndContext<Context> {
    fn inner(&self) -> &Client<Context>;
}

impl KafkaClient for Consumer {
    fn inner(&self) -> &Client<Context> {
        self.client()
    }
}

impl KafkaClient for ThreadedProducer<Context> {
    fn inner(&self) -> &Client<Context> {
        self.client()
    }
}

/// Properties that may only have the one value, and why.
const FIXED: &[(&str, &str, &str)] = &[
    ("isolation.level", "read_committed", "messages of aborted transactions would be counted"),
    ("enable.auto.commit", "false", "offsets are saved in checkpoints, together with the counts"),
    ("auto.commit.enable", "false", "offsets are saved in checkpoints, together with the counts"),
    ("enable.auto.offset.store", "false", "offsets are saved in checkpoints, together with the counts"),
    ("auto.offset.reset", "error", "lost messages would go unreported; --from says where to start"),
    ("enable.partition.eof", "true", "it is how the end of a transaction is noticed"),
    ("enable.idempotence", "true", "a retry would forward a message twice"),
    ("allow.auto.create.topics", "false", "a misspelt topic would be created instead of reported"),
];

/// What the user's properties may override.
const DEFAULTS: &[(&str, &str)] = &[
    ("client.id", "stipule"),
    ("reconnect.backoff.max.ms", "2000"),
    ("socket.keepalive.enable", "true"),
    ("topic.metadata.refresh.interval.ms", "30000"),
];

/// Names under which a client joins something. Reading joins nothing, and each forwarder adds its own name to them.
const IDENTITIES: &[&str] = &["group.id", "transactional.id"];

/// Hears what a client has to say, and gives it tokens.
pub(super) struct Context {
    secrets: Vec<String>,
    token: Option<TokenSource>,
    /// The client that it belongs to, from just after that is made.
    client: OnceLock<AtomicPtr<rd_kafka_t>>,
    is_debugging: bool,
    last_error: Mutex<Option<String>>,
    pub deliveries: Deliveries,
}

/// What became of a producer's records, which are known by the numbers that they were sent with.
#[derive(Default)]
pub(super) struct Deliveries {
    /// The first that was refused, and why. The error of its transaction does not even name the topic.
    pub refusal: Mutex<Option<(usize, RDKafkaErrorCode)>>,
    /// The one whose partition and offset are wanted.
    pub watched: AtomicUsize,
    pub written_at: Mutex<Option<(i32, i64)>>,
}

/// The configuration that all clients share: `defaults`, overridden by the user's properties.
pub(super) fn configure(settings: &KafkaSettings, defaults: &[(&str, &str)]) -> Result<ClientConfig, SourceError> {
    if brokers(settings).trim().is_empty() {
        return Err(SourceError("no Kafka broker is named: give --brokers, or the property bootstrap.servers".into()));
    }
    let mut config = ClientConfig::new();
    config.set_log_level(RDKafkaLogLevel::Debug);
    for (name, value) in DEFAULTS.iter().chain(defaults) {
        config.set(*name, *value);
    }
    if needs_system_roots(&settings.properties) {
        config.set("ssl.ca.location", "probe");
    }
    for (name, value) in &settings.properties {
        check_property(name, value)?;
        if !IDENTITIES.contains(&name.as_str()) {
            config.set(name, value);
        }
    }
    for (name, value, _) in FIXED {
        config.set(*name, *value);
    }
    Ok(config)
}

/// OpenSSL is built into the binary, and by itself looks for authorities in a folder that no system has. It does heed
/// its two variables, but only if librdkafka is not told to search the system's usual places.
fn needs_system_roots(properties: &BTreeMap<String, String>) -> bool {
    let is_set = |name: &&str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    !properties.contains_key("ssl.ca.pem") && !["SSL_CERT_FILE", "SSL_CERT_DIR"].iter().any(is_set)
}

/// Makes a client, which connects in the background.
pub(super) fn create<T: KafkaClient>(settings: &KafkaSettings, config: &ClientConfig) -> Result<T, SourceError> {
    let context = Context {
        secrets: secrets(&settings.properties),
        token: settings.token.clone(),
        client: OnceLock::new(),
        is_debugging: settings.properties.contains_key("debug"),
        last_error: Mutex::default(),
        deliveries: Deliveries::default(),
    };
    let client: T = config.create_with_context(context).map_err(|error| {
        let cause = match error {
            KafkaError::ClientCreation(cause) => cause,
            other => other.to_string(),
        };
        SourceError(format!("the Kafka properties cannot be used: {}", redact(&cause, &secrets(&settings.properties))))
    })?;
    client.inner().context().client.get_or_init(|| AtomicPtr::new(client.inner().native_ptr()));
    Ok(client)
}

pub(super) fn brokers(settings: &KafkaSettings) -> &str {
    ["bootstrap.servers", "metadata.broker.list"]
        .iter()
        .find_map(|name| settings.properties.get(*name))
        .map_or("", String::as_str)
}

/// Lets the context hear the errors, logs and requests for a token that have queued up.
pub(super) fn serve_events(consumer: &Consumer) {
    // SAFETY: the handle lives as long as `consumer`. For a consumer this is the length of its main queue.
    let waiting = unsafe { rd_kafka_outq_len(consumer.client().native_ptr()) };
    for _ in 0..waiting {
        consumer.poll(Duration::ZERO);
    }
}

fn check_property(name: &str, value: &str) -> Result<(), SourceError> {
    let bare = name.strip_prefix("topic.").unwrap_or(name);
    if let Some((_, only, why)) = FIXED.iter().find(|(fixed, ..)| *fixed == bare)
        && !value.eq_ignore_ascii_case(only)
    {
        return Err(SourceError(format!("the Kafka property {name} cannot be changed from {only}: {why}")));
    }
    let cause = match ClientConfig::new().set(name, value).create_native_config() {
        Ok(_) => return Ok(()),
        Err(KafkaError::ClientConfig(_, cause, ..)) if is_secret(name) => redact(&cause, &[value.to_owned()]),
        Err(KafkaError::ClientConfig(_, cause, ..)) => cause,
        Err(_) => "it holds a NUL character".to_owned(),
    };
    Err(SourceError(format!("the Kafka property {name:?} cannot be used: {}", cause.trim_end_matches('\0'))))
}

fn is_secret(name: &str) -> bool {
    ["password", "passphrase", "secret", "key.pem", "jaas", "oauthbearer.config"].iter().any(|part| name.contains(part))
}

fn secrets(properties: &BTreeMap<String, String>) -> Vec<String> {
    properties.iter().filter(|(name, _)| is_secret(name)).map(|(_, value)| value.clone()).collect()
}

fn redact(text: &str, secrets: &[String]) -> String {
    secrets.iter().filter(|secret| !secret.is_empty()).fold(text.to_owned(), |text, secret| text.replace(secret, "***"))
}

impl Context {
    /// The client's last complaint, which says more than the timeout that it led to.
    pub fn explain(&self, failure: impl ToString) -> String {
        self.last_error.lock().clone().unwrap_or_else(|| failure.to_string())
    }

    pub fn forget_error(&self) {
        *self.last_error.lock() = None;
    }
}

impl ClientContext for Context {
    const ENABLE_REFRESH_OAUTH_TOKEN: bool = true;

    // What matters reaches the operator as a topic's state, once, and not at every attempt to reconnect.
    fn log(&self, _: RDKafkaLogLevel, facility: &str, message: &str) {
        if self.is_debugging {
            tracing::info!("librdkafka {facility}: {}", redact(message, &self.secrets));
        } else {
            tracing::debug!("librdkafka {facility}: {}", redact(message, &self.secrets));
        }
    }

    fn stats_raw(&self, _: &[u8]) {}

    fn error(&self, error: KafkaError, reason: &str) {
        // That all brokers are down follows the reason why the last one is.
        if error.rdkafka_error_code() != Some(RDKafkaErrorCode::AllBrokersDown) {
            let without_timing = reason.split(" (after ").next().unwrap_or(reason);
            *self.last_error.lock() = Some(redact(without_timing, &self.secrets));
        }
    }

    fn generate_oauth_token(&self, _: Option<&str>) -> Result<OAuthToken, Box<dyn Error>> {
        let token = self.token.as_ref().ok_or("OAUTHBEARER needs a token file or client credentials")?()?;
        // SAFETY: only the client itself calls this, while it is polled.
        unsafe { set_token(self.client.wait().load(Ordering::Relaxed), &token) }?;
        // The crate would replace the token with any that is returned. librdkafka ignores a failure with no text.
        Err("".into())
    }
}

impl ConsumerContext for Context {}

impl ProducerContext for Context {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, record: usize) {
        let Deliveries { refusal, watched, written_at } = &self.deliveries;
        match result {
            Ok(message) if record == watched.load(Ordering::Relaxed) && message.offset() >= 0 => {
                *written_at.lock() = Some((message.partition(), message.offset()));
            }
            Ok(_) => {}
            Err((error, _)) => match error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Unknown) {
                // These only follow from the refusal of another record.
                RDKafkaErrorCode::PurgeQueue | RDKafkaErrorCode::PurgeInflight => {}
                code => {
                    refusal.lock().get_or_insert((record, code));
                }
            },
        }
    }
}
