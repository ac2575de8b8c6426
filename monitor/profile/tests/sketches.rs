//! The sketches against exact answers, at the errors and sizes that the manual states.

use std::alloc::{GlobalAlloc, System};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Float64Array, Int64Array, StringArray, StructArray};
use arrow::datatypes::{Float64Type, Int64Type};
use fastrand::Rng;
use stipule_profile::{Layout, Period, QUANTILES, Shown, Summary, Suspicion};
use stipule_rules::{Contract, Field, FieldType};

thread_local! {
    static FREED_BYTES: Cell<usize> = const { Cell::new(0) };
}

struct Counting;

// SAFETY: the system's allocator does all the work.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: std::alloc::Layout) -> *mut u8 {
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: std::alloc::Layout) {
        FREED_BYTES.set(FREED_BYTES.get() + layout.size().next_multiple_of(16));
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn memory_bytes(period: Period) -> usize {
    let before = FREED_BYTES.get();
    drop(period);
    FREED_BYTES.get() - before
}

/// The sketch of a contract's one field.
struct OneField {
    layout: Layout,
    period: Period,
    suspicions: [Suspicion; 1],
}

impl OneField {
    fn new(kind: FieldType) -> Self {
        let mut field = Field::default();
        field.name = "x".into();
        field.kind = kind;
        let mut contract = Contract::default();
        contract.fields.push(field);
        let layout = Layout::of(&contract);
        Self { period: Period::new(&layout), layout, suspicions: Default::default() }
    }

    fn with(mut self, column: &ArrayRef) -> Self {
        let messages = StructArray::try_from(vec![("x", column.clone())]).unwrap();
        self.period.add(&self.layout, &messages, 0, &mut self.suspicions);
        self
    }

    /// As a day is made of hours, each of which is stored.
    fn merged(kind: &FieldType, column: &ArrayRef, hours: usize) -> Self {
        let mut day = Self::new(kind.clone());
        for hour in 0..hours {
            let [start, end] = [hour, hour + 1].map(|edge| edge * column.len() / hours);
            let own = Self::new(kind.clone()).with(&column.slice(start, end - start));
            day.period.merge(&day.layout, own.period);
            day = day.stored();
        }
        day
    }

    fn stored(mut self) -> Self {
        self.period = Period::from_bytes(&self.layout, &self.period.to_bytes(&self.layout)).unwrap();
        self
    }

    fn summary(&self) -> Summary {
        self.period.summaries(&self.layout).remove(0)
    }

    fn column_of(&self, shown: &Shown) -> ArrayRef {
        self.layout.fields[0].kind.column(shown.value().into_iter())
    }

    fn looks_like_pii(&self) -> bool {
        self.suspicions[0].raised_at.is_some()
    }
}

fn integers(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

fn texts(values: impl IntoIterator<Item = String>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values))
}

/// Gives the value of the nth message.
type Shape = fn(&mut Rng, usize) -> f64;

const SHAPES: [(&str, Shape); 9] = [
    ("uniform", |rng, _| rng.f64()),
    ("rising", |_, nth| nth as f64),
    ("falling", |_, nth| -(nth as f64)),
    ("bell", |rng, _| (0..6).map(|_| rng.f64() - 0.5).sum()),
    ("long tail", |rng, _| 1.0 / (1.0 - rng.f64())),
    ("one price", |rng, _| if rng.f64() < 0.6 { 9.99 } else { rng.f64() * 100.0 }),
    ("outliers", |rng, _| if rng.f64() < 0.1 { rng.f64() * 1e300 } else { 1e9 + rng.f64() }),
    ("turns", |rng, nth| (nth % 4) as f64 * 1_000.0 + rng.f64()),
    ("ties", |rng, _| (rng.f64().powi(4) * 500.0).floor()),
];

#[test]
fn quantiles_are_within_two_percent_in_rank_and_the_range_is_exact() {
    let mut rng = Rng::with_seed(1);
    for (shape, value) in SHAPES {
        for (count, hours) in
            [(150, 1), (1_000, 1), (1_000, 24), (20_000, 1), (20_000, 24), (500_000, 1), (500_000, 24)]
        {
            let mut values: Vec<_> = (0..count).map(|nth| value(&mut rng, nth)).collect();
            let field =
                OneField::merged(&FieldType::Double, &(Arc::new(Float64Array::from(values.clone())) as _), hours);
            let summary = field.summary();
            values.sort_by(f64::total_cmp);
            assert_eq!(summary.quantiles.len(), QUANTILES.len());
            for (share, found) in QUANTILES.iter().zip(&summary.quantiles) {
                let [low, high] = [-0.02, 0.02].map(|error| values[((share + error) * count as f64) as usize]);
                assert!(
                    (low..=high).contains(found),
                    "{shape}, {count} in {hours}: {found} at {share}, not {low} to {high}"
                );
            }
            let (least, greatest) = summary.range.unwrap();
            let range = [least, greatest].map(|end| field.column_of(&end).as_primitive::<Float64Type>().value(0));
            assert_eq!(range, [values[0], values[count - 1]], "{shape}");
        }
    }
}

#[test]
fn distinct_counts_are_exact_up_to_256_and_then_have_the_stated_error() {
    for count in [0, 1, 100, 101, 256] {
        let summary =
            OneField::merged(&FieldType::Bigint, &integers((0..3 * count).map(|nth| nth % count)), 5).summary();
        assert_eq!((summary.distinct, summary.is_exact), (Some(count as u64), count <= 100));
    }
    for count in [300, 2_000, 6_000, 100_000] {
        let error = |run: i64| {
            // Each value comes twice, and those that the sample passes over count as well.
            let column = integers((0..2 * count).map(|nth| run * 1_000_000 + nth % count));
            OneField::merged(&FieldType::Bigint, &column, 3).summary().distinct.unwrap() as f64 / count as f64 - 1.0
        };
        let errors: Vec<_> = (0..40).map(error).collect();
        let bias = errors.iter().sum::<f64>() / 40.0;
        let standard_error = (errors.iter().map(|error| error * error).sum::<f64>() / 40.0).sqrt();
        assert!(bias.abs() < 0.01 && standard_error < 0.03, "{count}: {bias}, {standard_error}");
    }
}

#[test]
fn the_commonest_values_are_found_and_counted_within_three_percent_of_all() {
    let mut rng = Rng::with_seed(2);
    for (count, hours) in [(2_000, 1), (2_000, 24), (400_000, 1), (400_000, 24)] {
        let value = |nth: i64| match rng.f64() {
            // One value comes only towards the end.
            _ if nth > count * 4 / 5 && nth % 2 == 0 => -1,
            chance if chance < 0.4 => 1_000_000 + nth,
            _ => (1.0 / (1.0 - rng.f64())) as i64,
        };
        let values: Vec<_> = (0..count).map(value).collect();
        let mut exact = BTreeMap::<_, f64>::new();
        for value in &values {
            *exact.entry(*value).or_default() += 1.0 / count as f64;
        }
        let field = OneField::merged(&FieldType::Bigint, &integers(values), hours);
        let summary = field.summary();
        let found = summary.commonest.iter().map(|(shown, times)| {
            (field.column_of(shown).as_primitive::<Int64Type>().value(0), *times as f64 / count as f64)
        });
        let found: BTreeMap<_, _> = found.collect();
        for (value, share) in &exact {
            match found.get(value) {
                Some(shown) => assert!((shown - share).abs() < 0.03, "{value}: {shown}, not {share}"),
                None => assert!(*share < 0.06, "{value} has {share}"),
            }
        }
        assert!(found.contains_key(&-1) && found.keys().all(|value| *value < 1_000_000), "{found:?}");
        assert_eq!(summary.sampled < count as u64, count / hours as i64 > 8_192);
    }
}

#[test]
fn batches_and_checkpoints_change_nothing() {
    let mut rng = Rng::with_seed(3);
    let numbers: Int64Array = (0..30_000).map(|_| rng.bool().then(|| (rng.f64().powi(6) * 1e4) as i64)).collect();
    let words: StringArray = numbers.iter().map(|number| Some(format!("word {}", number?))).collect();
    let columns: [(_, ArrayRef); 3] = [
        (FieldType::Bigint, Arc::new(numbers)),
        (FieldType::String, Arc::new(words.clone())),
        (FieldType::Json, Arc::new(words)),
    ];
    for (kind, column) in columns {
        let mut field = OneField::new(kind.clone());
        let mut start = 0;
        while start < column.len() {
            let length = rng.usize(1..100).min(column.len() - start);
            field = field.with(&column.slice(start, length)).stored();
            start += length;
        }
        assert_eq!(field.summary(), OneField::new(kind).with(&column).summary());
        assert_eq!((field.summary().messages, field.summary().nulls), (30_000, column.null_count() as u64));
    }
}

#[test]
fn no_values_make_a_sketch_larger_than_8_kib_or_a_summary_larger_than_1() {
    let huge = |nth: usize| format!("{nth:08}{}", "é".repeat(50_000));
    let columns = [
        (FieldType::String, texts((0..31).map(huge))),
        (FieldType::String, texts((0..640).map(|nth| huge(nth % 32)))),
        (FieldType::String, texts((0..100).map(|nth| format!("{nth:020}")))),
        (
            FieldType::String,
            texts((0..300_000).map(|nth| format!("{:070}", if nth % 9 == 0 { nth } else { nth % 31 }))),
        ),
        (FieldType::Bigint, integers(0..256)),
        (FieldType::Json, texts((0..300_000).map(|nth| nth.to_string()))),
        (FieldType::Bigint, integers((0..300_000).map(|nth| i64::MAX - nth))),
    ];
    for (kind, column) in columns {
        let mut hour = OneField::new(kind.clone());
        for start in (0..column.len()).step_by(125) {
            // A checkpoint makes the next batch copy the sketch.
            hour.period = hour.period.clone();
            hour = hour.with(&column.slice(start, 125.min(column.len() - start)));
        }
        for field in [hour, OneField::merged(&kind, &column, 24)] {
            let mut summary = Vec::new();
            field.summary().write(&mut summary);
            let sizes = (memory_bytes(field.period), summary.len());
            assert!(sizes.0 <= 8 << 10 && sizes.1 <= 1 << 10, "{kind}, {}: {sizes:?}", column.len());
        }
    }
}

#[test]
fn a_field_looks_like_pii_if_half_of_its_values_do() {
    let text = |value: &dyn Fn(usize) -> String| OneField::new(FieldType::String).with(&texts((0..20_000).map(value)));
    let email = |nth: usize| format!("user{nth}@example.com");
    assert!(text(&email).looks_like_pii());
    assert!(text(&|nth| if nth % 10 == 0 { email(nth) } else { String::new() }).looks_like_pii());
    assert!(text(&|nth| if nth > 15_000 { email(nth) } else { "none".into() }).looks_like_pii());
    assert!(!text(&|nth| if nth % 10 == 0 { email(nth) } else { "thanks".into() }).looks_like_pii());

    // Some of these have the check digit of a card.
    let mut rng = Rng::with_seed(4);
    let ids = integers((0..500_000).map(|_| rng.i64(10_i64.pow(15)..10_i64.pow(16))));
    assert!(!OneField::new(FieldType::Bigint).with(&ids).looks_like_pii());
    let cards = integers([4_111_111_111_111_111, 5_555_555_555_554_444, 378_282_246_310_005]);
    assert!(OneField::new(FieldType::Bigint).with(&cards).looks_like_pii());
}

#[test]
fn a_value_that_looks_like_pii_is_masked_wherever_it_is_cut() {
    for others in [3, 1_000] {
        for padding in 0..80 {
            let secret = format!("{} ada.lovelace@example.com wrote", "z".repeat(padding + 1));
            let values = (0..others).map(|nth| format!("note {nth}")).chain(std::iter::repeat_n(secret, others));
            let summary = OneField::new(FieldType::String).with(&texts(values)).summary();
            let (least, greatest) = summary.range.unwrap();
            assert!(least != Shown::Masked && greatest == Shown::Masked, "{padding}");
            assert_eq!(summary.commonest[0].0, Shown::Masked);
        }
    }
}

#[test]
fn card_numbers_are_found_among_doubles_and_ids_and_times_are_not() {
    let doubles =
        |values: Vec<f64>| OneField::new(FieldType::Double).with(&(Arc::new(Float64Array::from(values)) as _));
    let cards = doubles(vec![4_111_111_111_111_111.0, 5_555_555_555_554_444.0, 378_282_246_310_005.0]);
    assert!(cards.looks_like_pii());
    assert_eq!(cards.summary().range, Some((Shown::Masked, Shown::Masked)));
    assert!(cards.summary().quantiles.is_empty());
    for first in [4e15, 1.77e15, 0.5] {
        assert!(!doubles((0..5_000).map(|nth| first + f64::from(nth)).collect()).looks_like_pii(), "{first}");
    }
}
