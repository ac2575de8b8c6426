//! What is found, how soon, and what is learned from it.

use stipule_baseline::{Basis, HOUR, Traffic};

use crate::simulation::{Minute, SETTINGS, Simulation, at};

fn wave(minute: Minute) -> f64 {
    20.0 * minute.wave()
}

/// The wave, times `factor` where `when` holds.
fn changed(factor: f64, when: impl Fn(Minute) -> bool) -> impl Fn(Minute) -> f64 {
    move |minute| wave(minute) * if when(minute) { factor } else { 1.0 }
}

#[test]
fn it_has_no_band_for_three_days_and_none_for_the_first_weekend() {
    let mut simulation = Simulation::new(1);
    let mut basis = |day, hour| {
        let reading = simulation.run(at(day, hour), wave).traffic.volume().unwrap();
        (reading.basis, reading.band.is_some())
    };
    assert_eq!(basis(2, 12.0), (Basis::TooFewDays(2), false));
    assert_eq!(basis(3, 12.0), (Basis::OtherDays, true));
    assert_eq!(basis(5, 12.0), (Basis::NoLikeDay, false));
    assert_eq!(basis(7, 12.0), (Basis::SameWeekday, true));
}

#[test]
fn silence_and_nearly_nothing_page_and_other_surprises_warn() {
    for (factor, kind, minutes) in [(0.0, "page", 10), (0.03, "page", 20), (0.4, "low", 50), (3.0, "high", 15)] {
        let mut simulation = Simulation::new(1);
        simulation.run(at(24, 0.0), changed(factor, |minute| minute.is(22, 14.0..17.0)));
        assert_eq!(simulation.told(), [(22, kind)]);
        let incident = simulation.incidents[0];
        let delay = incident.paged_at.unwrap_or(incident.from) - at(22, 14.0);
        assert!(delay <= minutes * 60 && incident.until <= at(22, 19.0), "{factor}: {delay} s, {incident:?}");
    }
}

#[test]
fn a_silence_on_a_weekday_that_is_new_only_warns() {
    assert_eq!(
        Simulation::new(1).run(at(5, 0.0), changed(0.0, |minute| minute.is(3, 10.0..12.0))).told(),
        [(3, "low")]
    );
}

#[test]
fn an_outage_in_the_first_week_hides_none_in_the_next() {
    let rate = changed(0.0, |minute| [3, 10, 17].iter().any(|day| minute.is(*day, 12.0..15.0)));
    assert_eq!(Simulation::new(1).run(at(19, 0.0), rate).told().len(), 3);
}

#[test]
fn a_topic_that_dies_in_its_first_week_pages_in_the_end() {
    let mut simulation = Simulation::new(1);
    simulation.run(at(20, 0.0), changed(0.0, |minute| (minute.day, minute.hour) >= (3, 12.0)));
    assert_eq!((simulation.told(), simulation.incidents[0].until), (vec![(3, "page")], at(20, 0.0)));
}

#[test]
fn a_few_messages_before_the_launch_are_not_learned() {
    let rate = |minute: Minute| match minute.day {
        0 => f64::from(minute.hour < 0.1),
        1..18 => 0.0,
        _ => wave(minute) * f64::from(!minute.is(29, 12.0..15.0)),
    };
    assert_eq!(Simulation::new(1).run(at(31, 0.0), rate).told(), [(29, "page")]);
}

#[test]
fn a_morning_without_messages_and_a_missing_batch_page() {
    let office = |minute: Minute| 3.0 * minute.office() * f64::from(minute.day != 21);
    let batch = |minute: Minute| 500.0 * f64::from((4.0..4.1).contains(&minute.hour) && minute.day != 21);
    for (rate, due, hours) in [(&office as &dyn Fn(Minute) -> f64, 8.0, 2), (&batch, 4.0, 5)] {
        let mut simulation = Simulation::new(1);
        assert_eq!(simulation.run(at(25, 0.0), rate).told(), [(21, "page")]);
        let delay = simulation.incidents[0].paged_at.unwrap() - at(21, due);
        assert!((0..=hours * HOUR).contains(&delay), "{delay} s");
    }
}

#[test]
fn a_day_on_which_it_is_closed_hides_no_outage_on_another() {
    for (closed, day) in [(6, 26), (4, 22)] {
        let is_open = |minute: Minute| minute.weekday != closed && (8.0..18.0).contains(&minute.hour);
        let rate = |minute: Minute| 3.0 * f64::from(is_open(minute) && !minute.is(day, 12.0..13.0));
        let told = Simulation::new(1).run(at(30, 0.0), rate).told();
        assert_eq!(Vec::from_iter(told.into_iter().filter(|(day, _)| *day >= 7)), [(day, "page")]);
    }
}

#[test]
fn a_drop_that_an_hour_cannot_show_is_found_within_four() {
    let rate = |minute: Minute| if minute.is(22, 10.0..16.0) { 0.15 } else { 0.5 };
    let mut simulation = Simulation::new(1);
    assert_eq!(simulation.run(at(24, 0.0), rate).told(), [(22, "low")]);
    assert!(simulation.incidents[0].from <= at(22, 14.0));
}

#[test]
fn half_of_a_small_count_is_found_by_the_day() {
    let rate = |minute: Minute| if (30..32).contains(&minute.day) { 0.05 } else { 0.15 };
    assert!(matches!(Simulation::new(1).run(at(36, 0.0), rate).told()[..], [(30 | 31, "low")]));
}

#[test]
fn an_incident_is_found_again_however_long_the_last_one_was() {
    for (factor, kind) in [(0.0, "page"), (0.4, "low"), (3.0, "high")] {
        let is_wrong = |minute: Minute| {
            (15..17).contains(&minute.day) || [22, 23, 29].iter().any(|day| minute.is(*day, 14.0..16.0))
        };
        let told = Simulation::new(1).run(at(32, 0.0), changed(factor, is_wrong)).told();
        assert_eq!(told, [15, 22, 23, 29].map(|day| (day, kind)));
    }
}

#[test]
fn a_lasting_level_is_accepted_and_the_old_one_is_then_a_surprise() {
    for (factor, kinds) in [(2.5, ["high", "low"]), (0.4, ["low", "high"])] {
        let mut simulation = Simulation::new(1);
        simulation.run(at(33, 0.0), changed(factor, |minute| (22..31).contains(&minute.day)));
        assert_eq!(simulation.told(), [(22, kinds[0]), (31, kinds[1])]);
        assert!(simulation.incidents[0].until < at(25, 6.0));
    }
}

#[test]
fn an_outage_never_becomes_normal_by_itself() {
    let mut simulation = Simulation::new(1);
    simulation.run(at(50, 0.0), changed(0.0, |minute| minute.day >= 22));
    assert_eq!((simulation.told(), simulation.incidents[0].until), (vec![(22, "page")], at(50, 0.0)));
}

#[test]
fn a_new_nightly_job_is_normal_after_three_nights() {
    let rate = changed(20.0, |minute| minute.day >= 21 && minute.weekday < 5 && (3.0..3.5).contains(&minute.hour));
    assert_eq!(Simulation::new(1).run(at(33, 0.0), rate).told(), [21, 22, 23].map(|day| (day, "high")));
}

#[test]
fn what_is_called_normal_is_so_at_once_whether_or_not_it_lasts() {
    for factor in [0.0, 0.4, 3.0] {
        for last_day in [22, 99] {
            let rate = changed(factor, |minute| (minute.day, minute.hour) >= (22, 10.0) && minute.day <= last_day);
            let mut simulation = Simulation::new(1);
            simulation.run(at(22, 11.5), &rate).call_last_normal().run(at(40, 0.0), &rate);
            let untils: Vec<_> = simulation.incidents.iter().map(|incident| incident.until).collect();
            assert_eq!(untils, [at(22, 11.5)], "{factor} until day {last_day}: {:?}", simulation.told());
        }
    }
}

#[test]
fn an_incident_that_is_over_can_be_called_normal() {
    let rate = changed(20.0, |minute| minute.day >= 21 && minute.weekday < 5 && (3.0..3.5).contains(&minute.hour));
    let mut simulation = Simulation::new(1);
    assert_eq!(simulation.run(at(21, 9.0), &rate).call_last_normal().run(at(26, 0.0), &rate).told(), [(21, "high")]);
}

#[test]
fn a_time_that_is_not_known_is_no_silence() {
    let mut simulation = Simulation::new(1);
    simulation.run(at(22, 10.0), wave);
    for slot in (at(22, 10.0)..at(22, 12.0)).step_by(300) {
        simulation.traffic.observe(slot, None, &SETTINGS, &SETTINGS);
    }
    assert_eq!(simulation.traffic.volume(), None);
    assert!(simulation.traffic.quiet(&SETTINGS).unwrap().due > Some(at(22, 12.0)));
}

#[test]
fn a_stored_model_goes_on_as_it_would_have() {
    let rate = changed(0.0, |minute| minute.is(22, 14.0..17.0) || minute.is(24, 3.0..4.0));
    let [mut straight, mut stored] = [1, 1].map(Simulation::new);
    straight.run(at(26, 0.0), &rate);
    for hour in (0..26 * 24).step_by(37) {
        let text = serde_json::to_string(&stored.run(at(0, hour.into()), &rate).traffic).unwrap();
        stored.traffic = serde_json::from_str::<Traffic>(&text).unwrap();
    }
    stored.run(at(26, 0.0), &rate);
    assert_eq!((stored.incidents.len(), stored.traffic.volume()), (2, straight.traffic.volume()));
    assert_eq!(stored.incidents, straight.incidents);
}
