//! The names, numbers and types of protovalidate's options. What they mean is for the reader of contracts to say.
//!
//! Options that protovalidate has dropped, such as `skipped`, are here too, since files still have them.

/// Each type of number, with the name of its rules. Their fields in `FieldRules` are numbered in this order.
const NUMBERS: [(&str, &str); 12] = [
    ("float", "Float"),
    ("double", "Double"),
    ("int32", "Int32"),
    ("int64", "Int64"),
    ("uint32", "UInt32"),
    ("uint64", "UInt64"),
    ("sint32", "SInt32"),
    ("sint64", "SInt64"),
    ("fixed32", "Fixed32"),
    ("fixed64", "Fixed64"),
    ("sfixed32", "SFixed32"),
    ("sfixed64", "SFixed64"),
];

const OPTIONS: &str = "syntax = 'proto2'; package buf.validate;
    import 'google/protobuf/descriptor.proto'; import 'google/protobuf/duration.proto';
    import 'google/protobuf/field_mask.proto'; import 'google/protobuf/timestamp.proto';
    extend google.protobuf.MessageOptions { optional MessageRules message = 1159; }
    extend google.protobuf.OneofOptions { optional OneofRules oneof = 1159; }
    extend google.protobuf.FieldOptions { optional FieldRules field = 1159; optional PredefinedRules predefined = 1160; }
    enum Ignore { option allow_alias = true; IGNORE_UNSPECIFIED = 0; IGNORE_IF_ZERO_VALUE = 1; IGNORE_IF_UNPOPULATED = 1;
        IGNORE_EMPTY = 1; IGNORE_IF_DEFAULT_VALUE = 2; IGNORE_DEFAULT = 2; IGNORE_ALWAYS = 3; }
    enum KnownRegex { KNOWN_REGEX_UNSPECIFIED = 0; KNOWN_REGEX_HTTP_HEADER_NAME = 1; KNOWN_REGEX_HTTP_HEADER_VALUE = 2; }";

/// The fields of each message as `TYPE NAME NUMBER`, where `*` marks a repeated one.
const MESSAGES: [(&str, &str); 19] = [
    ("Rule", "string id 1, string message 2, string expression 3"),
    ("MessageRules", "bool disabled 1, *Rule cel 3, *MessageOneofRule oneof 4, *string cel_expression 5"),
    ("MessageOneofRule", "*string fields 1, bool required 2"),
    ("OneofRules", "bool required 1"),
    ("PredefinedRules", "*Rule cel 1"),
    ("BoolRules", "bool const 1, *bool example 2"),
    (
        "StringRules",
        "string const 1, uint64 min_len 2, uint64 max_len 3, uint64 min_bytes 4, uint64 max_bytes 5, string pattern 6,
        string prefix 7, string suffix 8, string contains 9, *string in 10, *string not_in 11, bool email 12,
        bool hostname 13, bool ip 14, bool ipv4 15, bool ipv6 16, bool uri 17, bool uri_ref 18, uint64 len 19,
        uint64 len_bytes 20, bool address 21, bool uuid 22, string not_contains 23, KnownRegex well_known_regex 24,
        bool strict 25, bool ip_with_prefixlen 26, bool ipv4_with_prefixlen 27, bool ipv6_with_prefixlen 28,
        bool ip_prefix 29, bool ipv4_prefix 30, bool ipv6_prefix 31, bool host_and_port 32, bool tuuid 33,
        *string example 34, bool ulid 35, bool protobuf_fqn 37, bool protobuf_dot_fqn 38",
    ),
    (
        "BytesRules",
        "bytes const 1, uint64 min_len 2, uint64 max_len 3, string pattern 4, bytes prefix 5, bytes suffix 6,
        bytes contains 7, *bytes in 8, *bytes not_in 9, bool ip 10, bool ipv4 11, bool ipv6 12, uint64 len 13,
        *bytes example 14, bool uuid 15",
    ),
    ("EnumRules", "int32 const 1, bool defined_only 2, *int32 in 3, *int32 not_in 4, *int32 example 5"),
    ("RepeatedRules", "uint64 min_items 1, uint64 max_items 2, bool unique 3, FieldRules items 4"),
    ("MapRules", "uint64 min_pairs 1, uint64 max_pairs 2, FieldRules keys 4, FieldRules values 5"),
    ("AnyRules", "*string in 2, *string not_in 3"),
    (
        "DurationRules",
        "@Duration const 2, @Duration lt 3, @Duration lte 4, @Duration gt 5, @Duration gte 6, *@Duration in 7,
        *@Duration not_in 8, *@Duration example 9",
    ),
    ("FieldMaskRules", "@FieldMask const 1, *string in 2, *string not_in 3, *@FieldMask example 4"),
    (
        "TimestampRules",
        "@Timestamp const 2, @Timestamp lt 3, @Timestamp lte 4, @Timestamp gt 5, @Timestamp gte 6, bool lt_now 7,
        bool gt_now 8, @Duration within 9, *@Timestamp example 10",
    ),
    // The results of a validation, which a message may carry.
    ("Violations", "*Violation violations 1"),
    ("Violation", "string rule_id 2, string message 3, bool for_key 4, FieldPath field 5, FieldPath rule 6"),
    ("FieldPath", "*FieldPathElement elements 1"),
    (
        "FieldPathElement",
        "int32 field_number 1, string field_name 2, @FieldDescriptorProto.Type field_type 3,
        @FieldDescriptorProto.Type key_type 4, @FieldDescriptorProto.Type value_type 5, uint64 index 6, bool bool_key 7,
        int64 int_key 8, uint64 uint_key 9, string string_key 10",
    ),
];

const OTHER_FIELD_RULES: &str = "BoolRules bool 13, StringRules string 14, BytesRules bytes 15, EnumRules enum 16,
    RepeatedRules repeated 18, MapRules map 19, AnyRules any 20, DurationRules duration 21, TimestampRules timestamp 22,
    *Rule cel 23, bool skipped 24, bool required 25, bool ignore_empty 26, Ignore ignore 27, FieldMaskRules field_mask 28,
    *string cel_expression 29";

/// The text of `buf/validate/validate.proto`.
pub(crate) fn source() -> String {
    let mut source = OPTIONS.to_owned();
    let mut field_rules = OTHER_FIELD_RULES.to_owned();
    for ((kind, name), number) in NUMBERS.into_iter().zip(1..) {
        field_rules += &format!(", {name}Rules {kind} {number}");
        let last = if matches!(kind, "float" | "double") { "bool finite 8, *T example 9" } else { "*T example 8" };
        let fields = format!("T const 1, T lt 2, T lte 3, T gt 4, T gte 5, *T in 6, *T not_in 7, {last}");
        source += &message(&format!("{name}Rules"), &fields.replace('T', kind));
    }
    for (name, fields) in MESSAGES {
        source += &message(name, fields);
    }
    source + &message("FieldRules", &field_rules)
}

/// `@` stands for the package of the well-known types. Users' own rules are extensions.
fn message(name: &str, fields: &str) -> String {
    let mut text = format!("\nmessage {name} {{ extensions 1000 to max;");
    for (field, number) in fields.split(',').filter_map(|field| field.trim().rsplit_once(' ')) {
        let label = if field.starts_with('*') { "repeated" } else { "optional" };
        text += &format!(" {label} {} = {number};", field.trim_start_matches('*').replace('@', "google.protobuf."));
    }
    text + " }"
}
