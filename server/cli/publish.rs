//! `stipule publish`: registers the schemas of contracts, once the registry has found them all compatible.

use std::io::Write;

use anyhow::{Context, bail, ensure};
use clap::ValueEnum;
use serde_json::json;
use stipule_monitor::contracts::RunOptions;
use stipule_monitor::text::one_line;
use stipule_rules::{Contract, DeclaredFormat, Origin, ProtoFile, Target};

use super::options::Contracts;
use crate::clients::registry::{Compatibility, Publisher, Submission};
use crate::config::{RegistrySettings, Secret};
use crate::loading::assemble;
use crate::output::{ExitStatus, ReportFormat};

#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    contracts: Contracts,
    /// The registry's address, in place of the config's `registry` and its credentials
    #[arg(long, value_name = "URL")]
    registry: Option<reqwest::Url>,
    /// The subject of a single contract [default: TOPIC-value]
    #[arg(long)]
    subject: Option<String>,
    /// The kind of schema [default: that of the contract's format or schema, else json-schema]
    #[arg(long, value_enum)]
    target: Option<SchemaKind>,
    /// Only ask whether the schemas are compatible
    #[arg(long)]
    dry_run: bool,
    #[arg(long, value_enum, default_value_t)]
    format: ReportFormat,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum SchemaKind {
    JsonSchema,
    Avro,
    Protobuf,
}

/// What has become of one subject.
struct Publication {
    contract: String,
    submission: Submission,
    fit: Compatibility,
    /// The schema's id and version, once it is registered.
    registered: Option<(u64, u64)>,
}

pub fn run(arguments: &Arguments) -> anyhow::Result<ExitStatus> {
    let config = arguments.contracts.config()?;
    let contracts = assemble(arguments.contracts.load(&config), &config, &RunOptions::default())?.definitions.contracts;
    ensure!(!contracts.is_empty(), "these files hold only views, and no contract");
    let given =
        arguments.registry.clone().map(|url| RegistrySettings { url: Some(Secret::new(url)), ..Default::default() });
    let settings = given.as_ref().or(config.registry.as_ref());
    let publisher =
        Publisher::new(settings.context("no registry is named; give --registry URL, or `registry` in the config")?)?;
    let mut outcomes: Vec<Publication> = Vec::new();
    for contract in &contracts {
        let mut submission = submission(contract, arguments)?;
        if let Some(other) = outcomes.iter().find(|other| other.submission.subject == submission.subject) {
            bail!(
                "{} and {} are both for the subject {}; publish one at a time",
                other.contract,
                contract.name,
                submission.subject
            );
        }
        let fit = match refer_to_imports(contract, &mut submission, &publisher, arguments.dry_run)? {
            Compatibility::Compatible => publisher.fit(&submission)?,
            refused => refused,
        };
        outcomes.push(Publication { contract: contract.name.clone(), submission, fit, registered: None });
    }
    let all_fit = |outcomes: &[Publication]| outcomes.iter().all(|outcome| outcome.fit == Compatibility::Compatible);
    let mut registering = Ok(());
    if all_fit(&outcomes) && !arguments.dry_run {
        registering = outcomes.iter_mut().try_for_each(|outcome| {
            outcome.fit = publisher.register(&outcome.submission)?;
            if outcome.fit == Compatibility::Compatible {
                outcome.registered = publisher.find(&outcome.submission)?;
            }
            anyhow::Ok(())
        });
    }
    // What was registered before a failure is told all the same.
    print(&outcomes, arguments.format)?;
    registering.map(|()| if all_fit(&outcomes) { ExitStatus::Holds } else { ExitStatus::Breached })
}

fn submission(contract: &Contract, arguments: &Arguments) -> anyhow::Result<Submission> {
    let kind = arguments.target.unwrap_or(match (contract.source.format, &contract.origin) {
        (Some(DeclaredFormat::Avro), _) | (None, Origin::Avro(_)) => SchemaKind::Avro,
        (Some(DeclaredFormat::Protobuf), _) | (None, Origin::Protobuf { .. }) => SchemaKind::Protobuf,
        _ => SchemaKind::JsonSchema,
    });
    let (target, schema_type) = match kind {
        SchemaKind::JsonSchema => ("json-schema", "JSON"),
        SchemaKind::Avro => ("avro", "AVRO"),
        SchemaKind::Protobuf => ("protobuf", "PROTOBUF"),
    };
    let is_pattern = contract.topic().starts_with('^');
    ensure!(
        !is_pattern || arguments.subject.is_some(),
        "{} reads a pattern of topics, so give --subject",
        contract.name
    );
    Ok(Submission {
        subject: arguments.subject.clone().unwrap_or_else(|| format!("{}-value", contract.topic())),
        schema_type,
        text: super::export::written(contract, Target::named(target).context("there is no such target")?),
        references: Vec::new(),
    })
}

/// Each import is a subject of its own name, as Confluent's serializers make it. The registry can judge a schema only
/// once it has the imports, so those are registered first.
fn refer_to_imports(
    contract: &Contract,
    own: &mut Submission,
    publisher: &Publisher,
    dry_run: bool,
) -> anyhow::Result<Compatibility> {
    let (Origin::Protobuf { files, .. }, "PROTOBUF") = (&contract.origin, own.schema_type) else {
        return Ok(Compatibility::Compatible);
    };
    let Some((last, imports)) = files.split_last() else { return Ok(Compatibility::Compatible) };
    let mut versions: Vec<(String, u64)> = Vec::new();
    let references = |file: &ProtoFile, versions: &[(String, u64)]| {
        versions.iter().filter(|(name, _)| file.imports.contains(name)).cloned().collect()
    };
    for file in imports {
        let import = Submission {
            subject: file.name.clone(),
            schema_type: own.schema_type,
            text: file.text.clone(),
            references: references(file, &versions),
        };
        let mut found = publisher.find(&import)?;
        if found.is_none() {
            ensure!(
                !dry_run,
                "the registry lacks the import {} as it is here, and can judge nothing without it",
                file.name
            );
            if let Compatibility::Incompatible(reasons) = publisher.register(&import)? {
                return Ok(Compatibility::Incompatible(
                    reasons.iter().map(|reason| format!("in {}: {reason}", file.name)).collect(),
                ));
            }
            eprintln!("registered the import {}", one_line(&file.name, 300));
            found = publisher.find(&import)?;
        }
        versions.push((import.subject, found.context("the registry has lost an import that it just took")?.1));
    }
    own.references = references(last, &versions);
    Ok(Compatibility::Compatible)
}

fn print(outcomes: &[Publication], format: ReportFormat) -> std::io::Result<()> {
    let mut out = std::io::stdout().lock();
    let mut subjects = Vec::new();
    for Publication { contract, submission: Submission { subject, .. }, fit, registered } in outcomes {
        let reasons = if let Compatibility::Incompatible(reasons) = fit { &reasons[..] } else { &[] };
        let status = match (fit, registered) {
            (Compatibility::Incompatible(_), _) => "incompatible",
            (_, Some(_)) => "registered",
            (_, None) => "compatible",
        };
        let words = match registered {
            Some((id, version)) => format!("registered as version {version}, with id {id}"),
            None => format!("{status}, and not registered"),
        };
        let (id, version) = registered.unzip();
        subjects.push(json!({"contract": contract, "subject": subject, "status": status, "id": id, "version": version, "reasons": reasons}));
        if format == ReportFormat::Text {
            writeln!(out, "{}: {words}", one_line(subject, 300))?;
            for reason in reasons {
                writeln!(out, "  {}", one_line(reason, 600))?;
            }
        }
    }
    if format == ReportFormat::Json {
        writeln!(out, "{:#}", json!({"subjects": subjects}))?;
    }
    Ok(())
}
