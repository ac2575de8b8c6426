//! The files that Confluent's registry takes as given, so that schemas import them and nobody keeps a copy.

use prost_reflect::FieldDescriptor;

use crate::FieldType;
use crate::read::pii_tags::is_pii_tag;

const META: &str = "import \"google/protobuf/descriptor.proto\";
    message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; }
    extend google.protobuf.FileOptions { Meta file_meta = 1088; }
    extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
    extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
    extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
    extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }";

/// The package of each is its folder.
const FILES: [(&str, &str); 7] = [
    ("confluent/meta.proto", META),
    ("confluent/type/decimal.proto", "message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }"),
    ("google/type/date.proto", "message Date { int32 year = 1; int32 month = 2; int32 day = 3; }"),
    ("google/type/decimal.proto", "message Decimal { string value = 1; }"),
    ("google/type/latlng.proto", "message LatLng { double latitude = 1; double longitude = 2; }"),
    ("google/type/money.proto", "message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }"),
    (
        "google/type/timeofday.proto",
        "message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ),
];

pub(super) fn source(name: &str) -> Option<String> {
    let (_, body) = FILES.iter().find(|(known, _)| *known == name)?;
    Some(format!("syntax = \"proto3\"; package {}; {body}", name.rsplit_once('/')?.0.replace('/', ".")))
}

/// One field of the option `confluent.field_meta`.
fn meta(field: &FieldDescriptor, name: &str) -> Option<prost_reflect::Value> {
    let extension = field.parent_pool().get_extension_by_name("confluent.field_meta")?;
    Some(field.options().get_extension(&extension).as_message()?.get_field_by_name(name)?.into_owned())
}

pub(super) fn is_tagged_pii(field: &FieldDescriptor) -> bool {
    let is_pii = |tag: &prost_reflect::Value| tag.as_str().is_some_and(is_pii_tag);
    meta(field, "tags").is_some_and(|tags| tags.as_list().is_some_and(|tags| tags.iter().any(is_pii)))
}

/// The type of a `confluent.type.Decimal` whose scale the field states, as Kafka Connect does.
pub(super) fn stated_decimal(field: &FieldDescriptor) -> Option<FieldType> {
    let params = meta(field, "params")?;
    let digits =
        |key: &str| params.as_map()?.get(&prost_reflect::MapKey::String(key.into()))?.as_str()?.parse::<u8>().ok();
    let precision = digits("precision").unwrap_or(38).clamp(1, 38);
    let scale = digits("scale")?;
    (scale <= precision).then_some(FieldType::Decimal { precision, scale })
}
