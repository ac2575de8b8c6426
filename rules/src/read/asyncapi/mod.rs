//! AsyncAPI 2 and 3. Each channel that can be a Kafka topic is a contract, and channels of one topic share it.
//!
//! A channel that cannot be read is left out with its reason, and the others load.

mod bundle;
mod channel;
mod document;
mod format;
mod keys;
mod message;
mod metadata;
mod native;
mod payload;
mod schema;
mod server;
mod topic;
mod union;

use self::channel::Channel;
use self::document::{Document, Version, attempt};
use self::keys::NATIVE;
use self::message::Message;
use self::server::Server;
use self::topic::Topic;
use super::expect::choices;
use super::{File, Loader, YamlNode, quoted, without_repeats};
use crate::{Contract, DeclaredFormat, Level, Mistake};

const MAX_CHANNELS: usize = 2_000;

pub(super) fn recognises(root: &YamlNode, _: &File) -> bool {
    root.text_of("asyncapi").is_some_and(|version| version.starts_with(|c: char| c.is_ascii_digit()))
}

pub(super) fn read(root: &YamlNode, file: &File, loader: &mut Loader) -> Vec<Contract> {
    let mut left_out = Vec::new();
    let contracts = read_document(root, file, &mut left_out, loader).unwrap_or_else(|mistake| {
        left_out.push(mistake);
        Vec::new()
    });
    for mistake in left_out {
        if loader.in_schema && !contracts.is_empty() {
            loader.mistakes.push(Mistake { level: Level::Warning, ..mistake });
        } else {
            loader.leave_out(mistake);
        }
    }
    contracts
}

/// What the channels of a document share.
struct Application<'a> {
    document: &'a Document,
    info: YamlNode,
    owner: Option<String>,
    servers: Vec<Server>,
    default_content_type: Option<YamlNode>,
    native: Option<YamlNode>,
}

/// The channels of one topic, with the messages of all in the first.
struct Stream {
    channel: Channel,
    topic: Topic,
    brokers: Option<String>,
    native: Vec<YamlNode>,
}

fn read_document(
    root: &YamlNode,
    file: &File,
    left_out: &mut Vec<Mistake>,
    loader: &mut Loader,
) -> Result<Vec<Contract>, Mistake> {
    let document = Document::load(version(root)?, root, file, loader);
    let used = ["info", "servers", "defaultContentType", "channels", "operations", NATIVE];
    // Components count where they are referred to.
    let [info, servers, default_content_type, channels, operations, native] =
        keys::take(root, "the document", used, &["asyncapi", "id", "components", "$schema"], loader)?;
    let mut resolved = |node: Option<YamlNode>| node.map(|node| document.object(&node, loader)).transpose();
    let info = resolved(info)?.unwrap_or_else(|| YamlNode::of_entries([], &root.place));
    let servers = resolved(servers)?;
    let channels = resolved(channels)?;
    let operations = resolved(operations)?;
    let application = Application {
        document: &document,
        owner: owner(&info, &document, loader)?,
        info,
        servers: server::read_all(&servers, &document, loader),
        default_content_type,
        native,
    };
    let operations = channel::operations(&operations, &document, loader);
    let listed = channel::listed(&channels, &operations, &document);
    if listed.is_empty() {
        return Err(Mistake::error(&root.place, "this AsyncAPI document has no channels")
            .with_hint("each channel is a contract; components count where a channel refers to them"));
    }
    if listed.len() > MAX_CHANNELS {
        let message = format!("this document has more than {MAX_CHANNELS} channels");
        return Err(Mistake::error(root.place_of("channels"), message).with_hint("split it up"));
    }
    let mut streams: Vec<Stream> = Vec::new();
    for (key, node) in &listed {
        let added = channel::read(key, node, &operations, &document, loader)
            .and_then(|channel| application.add_channel(channel, file.wanted.as_deref(), &mut streams, loader));
        if let Err(cause) = added
            && file.wanted.as_deref().is_none_or(|wanted| key.text() == Some(wanted))
        {
            left_out.push(unreadable(key, cause));
        }
    }
    if let Some(wanted) = file.wanted.as_ref().filter(|_| streams.is_empty() && left_out.is_empty()) {
        let hint = choices(wanted, listed.iter().filter_map(|(key, _)| key.text()));
        return Err(
            Mistake::error(&root.place, format!("this document has no channel {}", quoted(wanted))).with_hint(hint)
        );
    }
    warn_of_overlaps(&streams, loader);
    let mut contracts = Vec::new();
    for stream in streams {
        match application.contract(&stream, loader) {
            Ok(contract) => contracts.push(contract),
            // Whoever gave it stipule's keys wants it checked.
            Err(cause) if !stream.native.is_empty() => loader.mistakes.push(cause),
            Err(cause) => left_out.push(unreadable(&stream.channel.key, cause)),
        }
    }
    Ok(contracts)
}

fn version(root: &YamlNode) -> Result<Version, Mistake> {
    let stated = root.text_of("asyncapi").unwrap_or_default();
    match stated.split('.').next() {
        Some("2") => Ok(Version::Two),
        Some("3") => Ok(Version::Three),
        _ => Err(Mistake::error(root.place_of("asyncapi"), format!("this is AsyncAPI {}, not 2 or 3", quoted(stated)))
            .with_hint("convert it with `asyncapi convert`")),
    }
}

fn owner(info: &YamlNode, document: &Document, loader: &mut Loader) -> Result<Option<String>, Mistake> {
    let [contact] = keys::take(info, "`info`", ["contact"], &["version", "termsOfService", "license"], loader)?;
    let Some(contact) = contact else { return Ok(None) };
    let contact = document.object(&contact, loader)?;
    if let Some(text) = contact.text() {
        return Ok(Some(text.into()));
    }
    let [name, email] = keys::take(&contact, "`contact`", ["name", "email"], &["url"], loader)?;
    Ok(keys::text(&name.or(email)).map(String::from))
}

/// The mistake of a channel that gives no contract. It stands in the channel's own file.
fn unreadable(key: &YamlNode, cause: Mistake) -> Mistake {
    let message = format!("the channel {} cannot be checked ({})", key.described(), cause.message);
    if cause.place.file == key.place.file {
        return Mistake { message, ..cause };
    }
    let hint = cause.hint.map(|hint| format!(": {hint}")).unwrap_or_default();
    Mistake::error(&key.place, message).with_hint(format!("see {}{hint}", cause.place))
}

fn warn_of_overlaps(streams: &[Stream], loader: &mut Loader) {
    for stream in streams.iter().filter(|stream| stream.topic.source.starts_with('^')) {
        let Ok(pattern) = regex::Regex::new(&stream.topic.source) else { continue };
        if let Some(other) = streams.iter().find(|other| pattern.is_match(&other.topic.source)) {
            let message = format!("this channel also matches {}, the topic of another", quoted(&other.topic.source));
            loader.warn(stream.channel.place(), message, "list the values of its parameters in their `enum`");
        }
    }
}

impl Application<'_> {
    /// A contract that takes the channel `wanted` as its schema names its own topic, so any protocol will do.
    fn add_channel(
        &self,
        channel: Channel,
        wanted: Option<&str>,
        streams: &mut Vec<Stream>,
        loader: &mut Loader,
    ) -> Result<(), Mistake> {
        let native = Vec::from_iter(channel.native.clone());
        if let Some(wanted) = wanted {
            if [Some(&channel.key), channel.address.as_ref()].iter().flatten().all(|name| name.text() != Some(wanted)) {
                return Ok(());
            }
            let topic = Topic { name: wanted.into(), source: wanted.into(), skipped: Vec::new() };
            return add_stream(Stream { channel, topic, brokers: None, native }, streams);
        }
        let own_topic = channel.native.as_ref().and_then(|keys| keys.get("source")?.text_of("topic"));
        let brokers = match self.server_of(&channel, loader) {
            Err(_) if own_topic.is_some() => None,
            server => server?.and_then(|server| server.brokers.clone()),
        };
        let topic = match (own_topic, &channel.address) {
            (Some(source), _) => {
                let key = channel.key.text().unwrap_or_default().replace(['{', '}'], "");
                let name = if source.starts_with('^') {
                    key.replace(Contract::is_barred_from_name, "_")
                } else {
                    source.into()
                };
                Topic { name, source: source.into(), skipped: Vec::new() }
            }
            (None, Some(address)) => topic::read(address, &channel.parameters, self.document, loader)?,
            (None, None) => {
                let hint = "name its topic in `bindings.kafka.topic`";
                return Err(Mistake::error(channel.place(), "its `address` is null").with_hint(hint));
            }
        };
        add_stream(Stream { channel, topic, brokers, native }, streams)
    }

    /// The Kafka server of a channel. The error is that it is not for Kafka, or not in the chosen environment.
    fn server_of(&self, channel: &Channel, loader: &Loader) -> Result<Option<&Server>, Mistake> {
        let is_named = |server: &&Server| channel.servers.is_empty() || channel.servers.contains(&server.name);
        let own: Vec<_> = self.servers.iter().filter(is_named).collect();
        let chosen = server::chosen(&own, loader);
        let is_bound = channel.protocols.iter().any(|protocol| protocol == "kafka");
        let of_servers: Vec<_> = own.iter().map(|server| server.protocol.as_str()).collect();
        // Where servers of several protocols carry every channel, its bindings tell which one it is meant for.
        let is_shared = channel.servers.is_empty() && own.iter().any(|server| !server.is_kafka());
        let others = match chosen {
            None if !own.is_empty() => of_servers,
            Some(_) if !is_shared => Vec::new(),
            _ => channel.protocols.iter().map(String::as_str).collect(),
        };
        if !is_bound && !others.is_empty() {
            let message = format!("it is for {}, not for Kafka", without_repeats(others).join(" and "));
            return Err(Mistake::error(channel.place(), message).with_hint("give it a Kafka server or a Kafka binding"));
        }
        let is_environment = |server: &&Server| loader.options.environment.as_ref() == Some(&server.name);
        match self.servers.iter().find(|server| server.is_kafka() && is_environment(server)) {
            Some(server) if !is_named(&server) => {
                let message = format!("it is not on the server {}", quoted(&server.name));
                Err(Mistake::error(channel.place(), message).with_hint("add that to its `servers`"))
            }
            _ => Ok(chosen),
        }
    }

    fn contract(&self, stream: &Stream, loader: &mut Loader) -> Result<Contract, Mistake> {
        let Stream { channel, topic, .. } = stream;
        let document = self.document;
        let mut messages = Vec::new();
        for node in &channel.messages {
            messages.push(message::read(node, self.default_content_type.as_ref(), document, loader)?);
        }
        let mut contract = attempt(loader, |loader| payload::read(&messages, channel.place(), document, loader))?;
        contract.name.clone_from(&topic.name);
        contract.place = channel.place().clone();
        contract.source.topic = Some(topic.source.clone());
        contract.source.brokers.clone_from(&stream.brokers);
        contract.skipped.extend(topic.skipped.iter().cloned());
        self.describe(&mut contract, channel, &messages);
        topic::add_settings(&mut contract, &channel.settings);
        metadata::add_headers(&mut contract, &messages, document, loader);
        metadata::add_key(&mut contract, &messages, document, loader);
        if let Some(keys) = &self.native {
            super::native::extend(&mut contract, keys, loader);
        }
        native::apply_from_schema(&mut contract, loader);
        for keys in messages.iter().flat_map(|message| &message.native).chain(&stream.native) {
            super::native::extend(&mut contract, keys, loader);
        }
        loader.may_rename(&contract, self.info.text_of("title"), []);
        Ok(contract)
    }

    fn describe(&self, contract: &mut Contract, channel: &Channel, messages: &[Message]) {
        let of_message = if let [only] = messages { only.description.clone() } else { None };
        let of_schema = contract.description.take();
        contract.description =
            keys::description(&channel.node).or(of_message).or(of_schema).or(keys::description(&self.info));
        contract.version = self.info.string_of("version");
        contract.owner.clone_from(&self.owner);
        let tags = [&channel.node, &self.info].into_iter().flat_map(|node| node.items_of("tags"));
        let tags: Vec<_> = tags.filter_map(|tag| tag.string_of("name")).collect();
        if !tags.is_empty() {
            contract.facts.insert("tags".into(), without_repeats(tags).into());
        }
        // An example is JSON, which a contract of a binary format would refuse.
        if matches!(contract.source.format, None | Some(DeclaredFormat::Json)) {
            contract.examples = messages.iter().flat_map(|message| message.examples.clone()).collect();
        }
    }
}

/// Adds a stream, or its messages to the one that has its topic.
fn add_stream(stream: Stream, streams: &mut Vec<Stream>) -> Result<(), Mistake> {
    let Some(same) = streams.iter_mut().find(|known| known.topic.source == stream.topic.source) else {
        streams.push(stream);
        return Ok(());
    };
    same.native.extend(stream.native);
    if same.channel.settings.is_empty() {
        same.channel.settings = stream.channel.settings;
    }
    for message in stream.channel.messages {
        same.channel.add_resolved(message)?;
    }
    Ok(())
}
