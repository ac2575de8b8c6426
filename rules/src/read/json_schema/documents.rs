//! A schema with the files that it refers to, each checked against its draft. Nothing is fetched.

use std::collections::{BTreeSet, HashSet};
use std::sync::{Arc, Mutex, OnceLock};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use referencing::{Draft, Registry, Retrieve, Uri, unescape_segment, uri};
use serde_json::{Value, json};

use super::keywords::{DRAFT_4, DRAFT_7, DRAFT_2019_09, DRAFT_2020_12, HOLD_LIST, HOLD_MAP, HOLD_ONE, asserts};
use super::tidy::tidy;
use crate::read::{File, Loader, YamlNode, quoted, yaml};
use crate::{Mistake, Place};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_');
/// Snowplow's meta-schema, which is draft 4 and the key `self`.
const IGLU: &str = "/com.snowplowanalytics.self-desc/";
const MAX_DOCUMENTS: usize = 1_000;
/// Stands for the folder of the contract, with room above it for `../`. A real path would end up in messages.
const FOLDER: &str = "stipule:///_/_/_/_/_/_/_/_/_/_/_/_/_/_/_/_/";

pub(super) struct SchemaDocument {
    pub uri: String,
    pub draft: Draft,
    pub schema: Value,
    /// None if the schema came from no file.
    pub node: Option<YamlNode>,
    /// Its path from the contract's folder.
    name: String,
}

/// The contract's own document comes first.
pub(super) struct SchemaDocuments(pub Vec<SchemaDocument>);

/// Notes each document that is asked for, and answers with an empty one so that all are learnt in one pass.
#[derive(Clone, Default)]
struct RequestedUris(Arc<Mutex<BTreeSet<String>>>);

impl Retrieve for RequestedUris {
    fn retrieve(&self, uri: &Uri<String>) -> Result<Value, Box<dyn std::error::Error + Send + Sync>> {
        self.0.lock().map_err(|error| error.to_string())?.insert(uri.as_str().to_owned());
        Ok(json!({}))
    }
}

impl SchemaDocuments {
    pub fn of(schema: &Value) -> Option<Self> {
        let draft = draft_of(schema, Draft::Draft202012);
        let uri = format!("{FOLDER}schema");
        (draft != Draft::Unknown)
            .then(|| Self(vec![SchemaDocument { uri, draft, schema: schema.clone(), node: None, name: String::new() }]))
    }

    pub fn load(root: &YamlNode, file: &File, loader: &mut Loader) -> Option<Self> {
        let name = file.path.file_name().unwrap_or_default().to_string_lossy().into_owned();
        let uri = format!("{FOLDER}{}", utf8_percent_encode(&name, ESCAPED));
        let mut documents = Self(Vec::new());
        if !documents.add(uri, name, root.clone(), file, loader) {
            return None;
        }
        let mut sought = HashSet::new();
        loop {
            let wanted: Vec<_> = documents.registry().1.into_iter().filter(|uri| sought.insert(uri.clone())).collect();
            if wanted.is_empty() {
                return Some(documents);
            }
            if sought.len() > MAX_DOCUMENTS {
                let message = format!("this schema refers to more than {MAX_DOCUMENTS} files");
                loader.error(&root.place, message, "bundle them into fewer");
                return None;
            }
            for uri in wanted {
                if let Some((name, found)) = documents.find(&uri, file, loader) {
                    let node = loader.tree(&found)?;
                    if !documents.add(uri, name, node, file, loader) {
                        return None;
                    }
                }
            }
        }
    }

    /// The schema, if it needs no other document.
    pub fn lone(&self) -> Option<&Value> {
        (self.0.len() == 1).then(|| &self.0[0].schema)
    }

    /// All documents by their URIs, and the URIs that are referred to and lead nowhere.
    pub fn registry(&self) -> (Result<Registry<'_>, referencing::Error>, BTreeSet<String>) {
        let wanted = RequestedUris::default();
        let resources = self.0.iter().map(|one| (one.uri.as_str(), one.draft.create_resource_ref(&one.schema)));
        let builder = Registry::new().retriever(wanted.clone()).draft(self.0[0].draft).extend(resources);
        let registry = builder.and_then(referencing::RegistryBuilder::prepare);
        (registry, wanted.0.lock().map(|wanted| wanted.clone()).unwrap_or_default())
    }

    /// Gives whether the document is valid under its draft.
    fn add(&mut self, uri: String, name: String, node: YamlNode, file: &File, loader: &mut Loader) -> bool {
        let mut schema = node.to_json();
        tidy(&mut schema);
        if Draft::default().detect(&schema) == Draft::Unknown {
            self.follow_dialect(&mut schema, node.place_of("$schema"), file, loader);
        }
        let draft = draft_of(&schema, self.0.first().map_or(Draft::Draft202012, |root| root.draft));
        let mistakes = mistakes_in(&schema, draft, &node);
        let valid = mistakes.is_empty();
        loader.mistakes.extend(mistakes);
        self.0.push(SchemaDocument { uri, draft, schema, node: Some(node), name });
        valid
    }

    /// Puts the draft that a custom meta-schema builds on in its place, and removes the keywords that it turns off.
    fn follow_dialect(&self, schema: &mut Value, place: &Place, file: &File, loader: &mut Loader) {
        let Some(Value::String(dialect)) = schema.as_object_mut().and_then(|keys| keys.shift_remove("$schema")) else {
            return;
        };
        if dialect.contains(IGLU) {
            schema["$schema"] = DRAFT_4.into();
            return;
        }
        let found = self.find(dialect.trim_end_matches('#'), file, loader).and_then(|(_, found)| loader.tree(&found));
        let Some(meta) = found.map(|node| node.to_json()) else {
            let message = format!("{} is no known draft, so the draft is told from the keywords", quoted(&dialect));
            return loader.warn(place, message, "name one of drafts 4, 6, 7, 2019-09 and 2020-12");
        };
        if Draft::Unknown.detect(&meta) != Draft::Unknown {
            schema["$schema"] = meta["$schema"].clone();
        }
        let Some(vocabularies) = meta["$vocabulary"].as_object() else { return };
        let has = |name: &str| vocabularies.keys().any(|uri| uri.ends_with(name));
        let applies = has("/applicator");
        let validates = has("/validation");
        super::keywords::visit_all(schema, &mut |keywords| {
            keywords.retain(|keyword, _| match keyword.as_str() {
                "$ref" | "$defs" | "format" => true,
                key if HOLD_ONE.iter().chain(&HOLD_LIST).chain(&HOLD_MAP).any(|holder| *holder == key) => applies,
                key => validates || !asserts(key),
            });
        });
    }

    /// Looks for a URI where it would lie if the files were laid out as their URIs are.
    fn find(&self, wanted: &str, file: &File, loader: &mut Loader) -> Option<(String, File)> {
        let mut names = Vec::new();
        for document in &self.0 {
            let id = document.draft.create_resource_ref(&document.schema).id().map(str::to_owned);
            let id = id.map(|id| if id.starts_with('/') { format!("stipule://{id}") } else { id });
            let folder = document.name.rfind('/').map_or("", |end| &document.name[..=end]);
            let paths = id.iter().chain([&document.uri]).filter_map(|base| path_between(base, wanted));
            names.extend(paths.map(|path| format!("{folder}{path}")));
        }
        names.extend(match wanted.strip_prefix("file://") {
            Some(path) => Some(decoded(path)),
            None => wanted.splitn(4, '/').nth(3).filter(|_| !wanted.starts_with("stipule:")).map(decoded),
        });
        if file.references.is_some() {
            names.insert(0, wanted.to_owned());
            names.extend(names.clone().iter().map(|name| format!("./{name}")));
        }
        let mut tried = HashSet::new();
        let spellings = names.iter().flat_map(|name| ["", ".json", ".yaml"].map(|ending| format!("{name}{ending}")));
        let mut spellings = spellings.filter(|name| tried.insert(name.clone()));
        let at_path =
            spellings.find_map(|name| loader.include(file, &name, &file.whole()).ok().map(|found| (name, found)));
        at_path.or_else(|| by_id(wanted, file, loader)).or_else(|| by_last_part(wanted, file, loader))
    }
}

/// The schema among the other files whose `$id` is this URI, whatever its file is called.
fn by_id(wanted: &str, file: &File, loader: &mut Loader) -> Option<(String, File)> {
    let id = wanted.strip_prefix("stipule://").unwrap_or(wanted);
    // Most files that mention it refer to it, and need not be parsed.
    let follows_key = |other: &File| {
        let before = |(at, _)| other.text[..at].trim_end_matches(['"', '\'', ':', ' ', '\n', '\t']);
        other.text.match_indices(id).map(before).any(|before| before.ends_with("id"))
    };
    let others = loader.siblings_mentioning(file, &["json", "yaml", "yml"], id);
    let found = others.iter().find(|other| follows_key(other) && id_of(other).as_deref() == Some(id))?;
    loader.included.push(found.path.clone());
    Some((found.path.file_name()?.to_string_lossy().into_owned(), File::new(&found.path, &found.text)))
}

/// A schema that was downloaded lies beside this one, under the last part of its URL, if it has no `$id`.
fn by_last_part(wanted: &str, file: &File, loader: &mut Loader) -> Option<(String, File)> {
    let name = decoded(wanted.rsplit('/').next().filter(|_| wanted.starts_with("http"))?);
    let path = file.path.with_file_name(&name);
    let is_other_file = file.references.is_none() && path != file.path && !name.contains('/');
    let found = is_other_file.then(|| loader.open(&path, &file.whole()).ok())??;
    if id_of(&found).is_some() {
        return None;
    }
    loader.included.push(path);
    Some((name, found))
}

fn id_of(file: &File) -> Option<String> {
    let root = yaml::parse(file, &mut Vec::new()).ok()?.pop()?;
    root.text_of("$id").or(root.text_of("id")).map(|id| id.trim_end_matches('#').to_owned())
}

/// The relative path from the folder of one URI to another on the same host.
fn path_between(base: &str, target: &str) -> Option<String> {
    let base: Vec<_> = base.split('/').collect();
    let target: Vec<_> = target.split('/').collect();
    let folder = &base[..base.len() - 1];
    let shared = folder.iter().zip(&target[..target.len() - 1]).take_while(|(a, b)| a == b).count();
    (shared >= 3).then(|| format!("{}{}", "../".repeat(folder.len() - shared), decoded(&target[shared..].join("/"))))
}

fn decoded(path: &str) -> String {
    uri::EncodedString::new(path).map_or_else(|| path.to_owned(), |path| path.decode().to_string_lossy().into_owned())
}

/// It asserts no `format`. Patterns and references are checked where they are used, and as other tools read them.
fn meta_validator(draft: Draft) -> &'static jsonschema::Validator {
    static VALIDATORS: [OnceLock<jsonschema::Validator>; 5] = [const { OnceLock::new() }; 5];
    let (index, uri) = match draft {
        Draft::Draft4 => (0, DRAFT_4),
        Draft::Draft6 => (1, "http://json-schema.org/draft-06/schema#"),
        Draft::Draft7 => (2, DRAFT_7),
        Draft::Draft201909 => (3, DRAFT_2019_09),
        _ => (4, DRAFT_2020_12),
    };
    VALIDATORS[index].get_or_init(|| {
        let options = jsonschema::options().offline().should_validate_formats(false);
        options.build(&json!({"$schema": uri, "$ref": uri})).expect("the meta-schemas are built in")
    })
}

/// The draft that a schema names, else `usual` or the newest under which it is a schema at all.
fn draft_of(schema: &Value, usual: Draft) -> Draft {
    if schema.get("$schema").is_some_and(Value::is_string) {
        return usual.detect(schema);
    }
    let drafts = [usual, Draft::Draft202012, Draft::Draft7, Draft::Draft4];
    drafts.into_iter().find(|draft| meta_validator(*draft).is_valid(schema)).unwrap_or(usual)
}

fn mistakes_in(schema: &Value, draft: Draft, root: &YamlNode) -> Vec<Mistake> {
    let validator = meta_validator(draft);
    let mistakes = validator.iter_errors(schema).map(|error| {
        let pointer = error.instance_path().to_string();
        let steps: Vec<_> = pointer.split('/').skip(1).map(unescape_segment).collect();
        let node = steps.iter().fold(root, |node, step| {
            node.entry(step).or_else(|| node.items().get(step.parse::<usize>().ok()?)).unwrap_or(node)
        });
        let keyword = steps.iter().rfind(|step| step.parse::<usize>().is_err()).map_or("schema", |step| step);
        let hint = match keyword {
            "type" => "the types are string, integer, number, boolean, object, array and null".into(),
            "required" => "`required` is a list of names, and stands beside `properties`".into(),
            _ => error.masked_with("it").to_string(),
        };
        Mistake::error(&node.place, format!("{} cannot be {} here", quoted(keyword), node.described())).with_hint(hint)
    });
    mistakes.collect()
}
