//! Healthy traffic of any shape pages nobody, and warns less than once a month.

use fastrand::Rng;

use crate::simulation::{Minute, Simulation, at, normal, poisson};

type Shape = fn(Minute, &mut Rng) -> u64;

fn batch(minute: Minute, hour: f64) -> f64 {
    let start = hour + minute.luck(1);
    if (start..start + 0.1).contains(&minute.hour) { 300.0 * (1.0 + 0.3 * minute.luck(2)) } else { 0.0 }
}

const SHAPES: [(&str, Shape); 13] = [
    ("steady", |_, rng| poisson(rng, 200.0)),
    ("about one a minute", |_, rng| poisson(rng, 1.0)),
    ("ten a day", |_, rng| poisson(rng, 10.0 / 1_440.0)),
    ("day and night", |minute, rng| poisson(rng, 20.0 * minute.wave() * (1.0 + 0.2 * minute.luck(0)))),
    ("growing", |minute, rng| poisson(rng, 5.0 * minute.wave() * 1.005_f64.powi(minute.day as i32))),
    ("office", |minute, rng| poisson(rng, 3.0 * minute.office())),
    ("office with loose hours", |minute, rng| {
        poisson(rng, 8.0 * Minute { hour: minute.hour + 0.7 * minute.luck(0), ..minute }.office())
    }),
    ("Sunday to Thursday", |minute, rng| {
        poisson(rng, 3.0 * Minute { weekday: (minute.weekday + 1) % 7, ..minute }.office())
    }),
    ("nightly batch", |minute, rng| poisson(rng, batch(minute, 4.5))),
    ("batch on weekdays", |minute, rng| poisson(rng, batch(minute, 6.0) * f64::from(minute.weekday < 5))),
    ("weekly batch", |minute, rng| poisson(rng, batch(minute, 6.0) * f64::from(minute.weekday == 6))),
    ("hourly", |minute, _| if minute.hour.fract() == 0.0 { 50 } else { 0 }),
    ("bursts", |_, rng| if rng.f64() < 0.05 { (3.0 + normal(rng)).exp() as u64 } else { 0 }),
];

#[test]
fn half_a_year_of_each_shape_is_quiet() {
    let mut loud = Vec::new();
    for (seed, (name, shape)) in (1..).zip(SHAPES) {
        let told = Simulation::new(seed).run_with(at(183, 0.0), shape).told();
        if told.len() >= 6 || told.iter().any(|(_, kind)| *kind == "page") {
            loud.push((name, told));
        }
    }
    assert_eq!(loud, []);
}

#[test]
fn the_band_follows_the_local_hour_through_a_clock_change() {
    let mut simulation = Simulation::new(1);
    let band = simulation.run(at(35, 9.0), |minute| 10.0 * minute.office()).traffic.volume().unwrap().band.unwrap();
    assert!((550.0..650.0).contains(&band.usual), "{band:?}");
    assert_eq!(simulation.told(), []);
}
