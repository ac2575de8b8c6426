//! A channel with its operations: where it is, and which messages it carries.

use std::collections::HashSet;

use super::document::{Document, Version, reference_of, steps};
use super::keys::{self, NATIVE};
use crate::read::expect::one_or_many;
use crate::read::{Loader, YamlNode};
use crate::{Mistake, Place};

const MAX_MESSAGES: usize = 500;

pub(super) struct Channel {
    /// Its key under `channels`.
    pub key: YamlNode,
    /// None if it is known only when the application runs.
    pub address: Option<YamlNode>,
    pub parameters: Option<YamlNode>,
    /// The names of its servers. It is on all if it names none.
    pub servers: Vec<String>,
    /// Those that it, its operations or its messages have bindings for.
    pub protocols: Vec<String>,
    /// The settings of its topic, by Kafka's names.
    pub settings: Vec<(String, YamlNode)>,
    /// With their traits applied.
    pub messages: Vec<YamlNode>,
    pub node: YamlNode,
    pub native: Option<YamlNode>,
}

/// An operation of version 3, or its reply, with the channel that it refers to.
pub(super) struct Operation {
    node: YamlNode,
    messages: Option<YamlNode>,
    /// The reference, and the place that it leads to.
    pub channel: (YamlNode, String),
}

/// The operations of version 3. They add nothing that a channel must have, so one that cannot be read is a warning.
pub(super) fn operations(all: &Option<YamlNode>, document: &Document, loader: &mut Loader) -> Vec<Operation> {
    let mut operations = Vec::new();
    for (_, _, node) in keys::entries(all) {
        if let Err(mistake) = operation(node, &mut operations, document, loader) {
            loader.warn(&mistake.place, mistake.message, "this operation is left out");
        }
    }
    operations
}

fn operation(
    node: &YamlNode,
    all: &mut Vec<Operation>,
    document: &Document,
    loader: &mut Loader,
) -> Result<(), Mistake> {
    let node = document.with_traits(node, loader)?;
    // The channel reads the bindings.
    let descriptive = ["action", "security", "bindings"];
    let [channel, messages, reply] =
        keys::take(&node, "an operation", ["channel", "messages", "reply"], &descriptive, loader)?;
    let mut uses = vec![(node, channel, messages)];
    if let Some(reply) = reply {
        let reply = document.object(&reply, loader)?;
        let [channel, messages] = keys::take(&reply, "a reply", ["channel", "messages"], &["address"], loader)?;
        uses.push((reply, channel, messages));
    }
    for (node, channel, messages) in uses {
        if let Some(channel) = channel {
            let place = document.follow(&channel)?.node.place.to_string();
            all.push(Operation { node, messages, channel: (channel, place) });
        }
    }
    Ok(())
}

/// The key and the value of each channel, with those that only an operation refers to.
pub(super) fn listed(
    channels: &Option<YamlNode>,
    operations: &[Operation],
    document: &Document,
) -> Vec<(YamlNode, YamlNode)> {
    let mut all: Vec<_> = keys::entries(channels).map(|(_, key, node)| (key.clone(), node.clone())).collect();
    let targets = all.iter().filter_map(|(_, node)| document.follow(node).ok());
    let mut known: HashSet<_> = targets.map(|target| target.node.place.to_string()).collect();
    for Operation { channel: (node, place), .. } in operations {
        if let Some(reference) = reference_of(node).filter(|_| known.insert(place.clone())) {
            let stem = || document.part_named(reference).map(|part| part.file.stem()).unwrap_or_default();
            let name = steps(reference).pop().unwrap_or_else(stem);
            all.push((YamlNode::of_text(&name, &reference.place), node.clone()));
        }
    }
    all
}

pub(super) fn read(
    key: &YamlNode,
    given: &YamlNode,
    operations: &[Operation],
    document: &Document,
    loader: &mut Loader,
) -> Result<Channel, Mistake> {
    let node = match document.version {
        // Only here may keys stand beside a `$ref`.
        Version::Two if reference_of(given).is_some() => {
            document.follow(given)?.node.overlaid(&given.keeping(|name| name != "$ref"))
        }
        _ => document.object(given, loader)?,
    };
    let used = ["address", "parameters", "servers", "bindings", "messages", "publish", "subscribe", NATIVE];
    let [address, parameters, servers, bindings, messages, publish, subscribe, native] =
        keys::take(&node, "a channel", used, &[], loader)?;
    let server_name =
        |server: &YamlNode| reference_of(server).map_or(server.text().map(String::from), |to| steps(to).pop());
    let mut channel = Channel {
        key: key.clone(),
        address: address.or((!node.has("address")).then(|| key.clone())),
        parameters: parameters.map(|parameters| document.object(&parameters, loader)).transpose()?,
        servers: one_or_many(servers.as_ref()).iter().filter_map(server_name).collect(),
        protocols: Vec::new(),
        settings: Vec::new(),
        messages: Vec::new(),
        node: node.clone(),
        native,
    };
    channel.bind(&bindings, document, loader)?;
    if let Some(messages) = messages {
        let messages = document.object(&messages, loader)?;
        for message in messages.entries().map(|(.., message)| message).chain(messages.items()) {
            channel.add_message(message, 0, document, loader)?;
        }
    }
    for operation in [publish, subscribe].iter().flatten() {
        let operation = document.with_traits(operation, loader)?;
        let [message, bindings] =
            keys::take(&operation, "an operation", ["message", "bindings"], &["operationId", "security"], loader)?;
        channel.add_operation(&bindings, &message, document, loader)?;
    }
    let place = node.place.to_string();
    let lists_messages = !channel.messages.is_empty();
    for operation in operations.iter().filter(|operation| operation.channel.1 == place) {
        // Its messages are among the channel's, so it is needed only if the channel lists none.
        match channel.add_operation(&operation.node.get("bindings").cloned(), &operation.messages, document, loader) {
            Err(mistake) if lists_messages => {
                loader.warn(&mistake.place, mistake.message, "this operation is left out")
            }
            outcome => outcome?,
        }
    }
    Ok(channel)
}

impl Channel {
    pub fn place(&self) -> &Place {
        &self.key.place
    }

    fn bind(&mut self, bindings: &Option<YamlNode>, document: &Document, loader: &mut Loader) -> Result<(), Mistake> {
        let bindings = document.bindings(bindings, loader)?;
        self.protocols.extend(bindings.protocols);
        let Some(binding) = bindings.kafka else { return Ok(()) };
        let used = ["topic", "partitions", "replicas", "topicConfiguration"];
        let [topic, partitions, replicas, configuration] =
            keys::take(&binding, "a channel's Kafka binding", used, &["bindingVersion"], loader)?;
        self.address = topic.or(self.address.take());
        self.settings.extend(partitions.map(|value| ("partitions".to_owned(), value)));
        self.settings.extend(replicas.map(|value| ("replicas".to_owned(), value)));
        let configuration = configuration.map(|node| document.object(&node, loader)).transpose()?;
        self.settings.extend(keys::entries(&configuration).map(|(name, _, value)| (name.to_owned(), value.clone())));
        Ok(())
    }

    fn add_operation(
        &mut self,
        bindings: &Option<YamlNode>,
        messages: &Option<YamlNode>,
        document: &Document,
        loader: &mut Loader,
    ) -> Result<(), Mistake> {
        let bindings = document.bindings(bindings, loader)?;
        self.protocols.extend(bindings.protocols);
        if let Some(binding) = bindings.kafka {
            keys::take(
                &binding,
                "an operation's Kafka binding",
                [],
                &["groupId", "clientId", "bindingVersion"],
                loader,
            )?;
        }
        for message in one_or_many(messages.as_ref()) {
            self.add_message(message, 0, document, loader)?;
        }
        Ok(())
    }

    /// Adds a message, or each of a `oneOf`, unless it is there already.
    fn add_message(
        &mut self,
        node: &YamlNode,
        depth: usize,
        document: &Document,
        loader: &mut Loader,
    ) -> Result<(), Mistake> {
        const MAX_DEPTH: usize = 8;
        document.spend(&node.place)?;
        let message = document.with_traits(node, loader)?;
        if message.has("oneOf") && depth < MAX_DEPTH {
            let [choices] = keys::take(&message, "a choice of messages", ["oneOf"], &[], loader)?;
            for choice in one_or_many(choices.as_ref()) {
                self.add_message(choice, depth + 1, document, loader)?;
            }
            return Ok(());
        }
        self.protocols.extend(document.bindings(&message.get("bindings").cloned(), loader)?.protocols);
        self.add_resolved(message)
    }

    pub fn add_resolved(&mut self, message: YamlNode) -> Result<(), Mistake> {
        let spot = |node: &YamlNode| (node.place.file.clone(), node.place.line, node.place.column);
        if self.messages.iter().all(|known| spot(known) != spot(&message)) {
            self.messages.push(message);
        }
        if self.messages.len() > MAX_MESSAGES {
            return Err(Mistake::error(self.place(), format!("it has more than {MAX_MESSAGES} messages")));
        }
        Ok(())
    }
}
