use arrow::array::{
    ArrayRef, Int32Array, Int64Array, MapBuilder, StringArray, StringBuilder, StructArray, TimestampMicrosecondArray,
};
use fastrand::Rng;
use stipule_rules::{Field, FieldType};

use super::*;

/// A message a second. Healthy ones vary at random in all but `app`, and `currency` follows from `country`.
#[derive(Clone, Default)]
struct Message {
    seq: i64,
    partition: i32,
    app: &'static str,
    token: &'static str,
    schema_id: &'static str,
    country: &'static str,
    currency: &'static str,
    email: &'static str,
    channel: &'static str,
    customer: String,
    broken: Option<&'static str>,
}

fn contract() -> Arc<Contract> {
    let field = |name: &str, kind| {
        let mut field = Field::default();
        field.name = name.to_owned();
        field.kind = kind;
        field.pii = name == "email";
        field
    };
    let mut contract = Contract::default();
    contract.fields = ["country", "currency", "email", "customer"].map(|name| field(name, FieldType::String)).into();
    let fields = vec![field("channel", FieldType::String)];
    contract.fields.push(field("origin", FieldType::Object { fields, unknown_fields: None }));
    contract.into()
}

fn batch(messages: &[Message]) -> RecordBatch {
    let text =
        |cell: fn(&Message) -> &str| Arc::new(StringArray::from_iter_values(messages.iter().map(cell))) as ArrayRef;
    let seq = || messages.iter().map(|message| message.seq);
    let mut headers = MapBuilder::new(None, StringBuilder::new(), StringBuilder::new());
    for message in messages {
        for (name, value) in [("app", message.app), ("Authorization", message.token), ("X-Email", message.email)] {
            if !value.is_empty() {
                headers.keys().append_value(name);
                headers.values().append_value(value);
            }
        }
        headers.append(true).unwrap();
    }
    let columns: [(&str, ArrayRef); 11] = [
        ("country", text(|message| message.country)),
        ("currency", text(|message| message.currency)),
        ("email", text(|message| message.email)),
        ("customer", text(|message| &message.customer)),
        ("origin", Arc::new(StructArray::try_from(vec![("channel", text(|message| message.channel))]).unwrap())),
        ("_partition", Arc::new(Int32Array::from_iter_values(messages.iter().map(|message| message.partition)))),
        ("_offset", Arc::new(Int64Array::from_iter_values(seq()))),
        ("_headers", Arc::new(headers.finish())),
        ("_schema_id", text(|message| message.schema_id)),
        ("_arrived_at", Arc::new(TimestampMicrosecondArray::from_iter_values(seq().map(|seq| seq * time::SECOND)))),
        ("_seq", Arc::new(Int64Array::from_iter_values(seq()))),
    ];
    RecordBatch::try_from_iter(columns).unwrap()
}

type Fault = fn(&mut Message, &mut Rng);

/// As from Kafka, each batch is of one partition.
fn sampled(seed: u64, batches: i64, size: i64, fault: Fault) -> Sampler {
    let mut rng = Rng::with_seed(seed);
    let mut sampler = Sampler::new(contract(), Pii::by_topic([&*contract()]).into_values().next().unwrap(), &[]);
    for number in 0..batches {
        let message = |seq| {
            let (country, currency) = rng.choice([("DE", "EUR"), ("FR", "EUR"), ("US", "USD"), ("GB", "GBP")]).unwrap();
            let channel = rng.choice(["web", "web", "ios", "android"]).unwrap();
            let partition = number as i32 % 4;
            let customer = rng.u32(..).to_string();
            let app = "4.1";
            let token = "t1";
            let schema_id = "7";
            let email = "a@example.org";
            let mut message = Message {
                seq,
                partition,
                app,
                token,
                schema_id,
                country,
                currency,
                email,
                channel,
                customer,
                broken: None,
            };
            fault(&mut message, &mut rng);
            message
        };
        let messages: Vec<_> = (number * size..(number + 1) * size).map(message).collect();
        let failures: Vec<_> = messages.iter().filter_map(|message| Some((message.broken?, message.seq))).collect();
        let (undecodable, decoded): (Vec<_>, Vec<_>) =
            messages.into_iter().partition(|message| message.broken == Some("decode"));
        let undecodable = batch(&undecodable).project(&[5, 6, 7, 8, 9, 10]).unwrap();
        sampler.observe(&batch(&decoded), Some(&undecodable), &failures);
    }
    sampler
}

fn blamed(sampler: &Sampler, since_seq: i64) -> String {
    let causes = sampler.blame(&[RULE.to_owned(), "decode".to_owned()], since_seq * time::SECOND, &[]);
    let named = |cause: &Cause| {
        format!(
            "{}={}",
            cause.name.as_deref().unwrap_or(cause.dimension.name()),
            cause.value.as_deref().unwrap_or("none")
        )
    };
    causes.iter().filter(|cause| !cause.is_tentative).map(named).collect::<Vec<_>>().join(" ")
}

const RULE: &str = "country.enum";

fn fail(message: &mut Message, condition: bool, change: fn(&mut Message)) {
    if condition {
        message.broken = Some(RULE);
        change(message);
    }
}

#[test]
fn the_planted_cause_is_named_and_nothing_else() {
    let cases: [(&str, Fault); 14] = [
        ("app=4.2", |it, rng| fail(it, it.seq > 3_000 && rng.f64() < 0.1, |it| it.app = "4.2")),
        ("app=4.2", |it, _| fail(it, it.seq > 3_000, |it| it.app = "4.2")),
        ("app=4.2", |it, _| fail(it, it.seq < 3_000, |it| it.app = "4.2")),
        ("app=none", |it, rng| fail(it, rng.f64() < 0.05, |it| it.app = "")),
        ("partition=2", |it, rng| fail(it, it.partition == 2 && rng.bool(), |_| ())),
        ("origin.channel=ios", |it, rng| fail(it, it.channel == "ios" && rng.bool(), |_| ())),
        ("schema_id=8", |it, rng| fail(it, rng.f64() < 0.02, |it| (it.schema_id, it.broken) = ("8", Some("decode")))),
        // A release that replaced the old one everywhere, and fails only now and then.
        ("app=4.2", |it, rng| {
            it.app = if it.seq > 3_000 { "4.2" } else { "4.1" };
            fail(it, it.seq > 3_000 && rng.f64() < 0.3, |_| ());
        }),
        // A short burst among stray failures.
        ("app=4.2", |it, rng| {
            fail(it, rng.f64() < 0.01, |_| ());
            fail(it, (2_000..2_400).contains(&it.seq) && rng.bool(), |it| it.app = "4.2");
        }),
        ("", |it, rng| fail(it, rng.f64() < 0.2, |_| ())),
        ("", |it, _| fail(it, true, |_| ())),
        // The failing value and what follows from it, personal data and credentials, and an identifier.
        ("", |it, rng| fail(it, rng.f64() < 0.1, |it| (it.country, it.currency) = ("JP", "JPY"))),
        ("", |it, rng| fail(it, rng.f64() < 0.1, |it| (it.email, it.token) = ("b@example.org", "t2"))),
        ("", |it, rng| fail(it, rng.f64() < 0.1, |it| it.customer = "42".into())),
    ];
    let mut wrong = Vec::new();
    for (number, (expected, fault)) in cases.into_iter().enumerate() {
        for (batches, size) in [(12, 500), (300, 20)] {
            let found = blamed(&sampled(number as u64, batches, size, fault), 0);
            wrong.extend((found != expected).then(|| format!("case {number} in batches of {size}: {found:?}")));
        }
    }
    assert_eq!(wrong, [""; 0]);
}

#[test]
fn a_value_that_passed_until_now_is_named_from_five_failures() {
    let sampler = sampled(0, 40, 5, |it, _| {
        it.channel = if it.seq % 4 == 0 { "android" } else { "web" };
        fail(it, it.seq >= 180 && it.channel == "android", |_| ());
    });
    assert_eq!(blamed(&sampler, 0), "origin.channel=android");
}

#[test]
fn chance_is_not_blamed() {
    for seed in 0..100 {
        let sampler = sampled(seed, 4, 50, |it, rng| fail(it, rng.f64() < 0.05, |_| ()));
        assert_eq!(blamed(&sampler, 0), "", "seed {seed}");
    }
}

#[test]
fn chance_is_seldom_called_likely() {
    let hinted = (0..300).filter(|seed| {
        let sampler = sampled(*seed, 40, 5, |it, rng| fail(it, it.seq >= 180 && rng.f64() < 0.25, |_| ()));
        !sampler.blame(&[RULE.to_owned()], 0, &[]).is_empty()
    });
    assert!(hinted.count() <= 12);
}

#[test]
fn an_earlier_fault_is_left_out_and_the_samples_stay_bounded() {
    let sampler = sampled(1, 400, 50, |it, rng| {
        fail(it, it.seq < 15_000 && rng.bool(), |it| it.app = "3.9");
        fail(it, it.seq >= 19_801 && it.seq % 2 == 1, |it| it.schema_id = "8");
    });
    assert_eq!((blamed(&sampler, 0).as_str(), blamed(&sampler, 19_000).as_str()), ("app=3.9", "schema_id=8"));
    let said = sampler.blame(&[RULE.to_owned()], 19_000 * time::SECOND, &[])[0].to_string();
    assert_eq!(
        said,
        "100% of failing messages have schema id 8, against 0% of passing ones; first at partition 0, offset 19,801"
    );
    assert!(sampler.rules[0].failing.rows().len().max(sampler.rules[0].passing.rows().len()) <= 4 * COMPARED_ROWS);
}
